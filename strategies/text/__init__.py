"""Splitting and tagging for English, Chinese and mixed text."""
