"""The regression gate: a run against a committed baseline."""
