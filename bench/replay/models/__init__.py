"""The models that a run calls, in this process or behind an endpoint, with their prices and caches."""
