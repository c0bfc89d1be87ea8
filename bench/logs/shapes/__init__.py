"""Message shapes, each rewritten as OpenAI's chat messages with Anthropic's blocks, which `MessageReader` reads."""
