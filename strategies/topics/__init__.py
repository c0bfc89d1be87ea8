"""Following the topic of a conversation, for `focus`."""
