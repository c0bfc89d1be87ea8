"""Where a log's bill went, and what each change would save."""
