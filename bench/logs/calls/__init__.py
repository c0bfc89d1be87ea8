"""Logs with one record for each model call: bodies → calls on disk → links between them → chains of calls."""
