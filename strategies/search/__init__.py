"""Indexes that grow one turn at a time."""
