"""The types, the packing and the registry that every strategy shares."""
