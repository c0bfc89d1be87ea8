"""Plays strategies and their rivals over dialogues, times them, and records what happened. It scores nothing."""
