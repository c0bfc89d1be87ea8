"""The built-in strategies: a file for each, and a folder for one that needs more."""
