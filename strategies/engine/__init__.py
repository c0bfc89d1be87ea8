"""The strategy interface, packing, and the `Conversation` that decides what each model call sees."""
