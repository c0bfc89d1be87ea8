"""Strategies whose memories last across visits, in any LangGraph `BaseStore`."""
