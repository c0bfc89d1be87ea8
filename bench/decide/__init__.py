"""What to ship, and whether that still holds: `tune`, `recommend` and the gate."""
