"""Users' own chat logs: bytes → records → messages → a repaired dialogue with derived facts."""
