"""The reader (the answering model) and the harness's caches."""
