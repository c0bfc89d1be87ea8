"""The built-in corpora and the labelled formats. Only this package builds probes and labels."""
