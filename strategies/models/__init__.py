"""The tokenizers and embedders that a shipped strategy needs. Heavy libraries load on first use."""
