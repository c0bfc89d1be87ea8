"""Runs strategies over dialogues and records what happened. It scores nothing."""
