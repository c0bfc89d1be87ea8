"""A LangGraph `BaseStore` that gives one answer on every backend."""
