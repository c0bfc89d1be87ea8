"""Users' own logs: bytes → records → messages, decoded as live ones are → repaired dialogues, with topics and usage."""
