"""One reader for each format. Only this package builds probes and labels."""
