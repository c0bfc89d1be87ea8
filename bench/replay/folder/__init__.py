"""The run folder: raw records, the manifest and the summary, each with a version."""
