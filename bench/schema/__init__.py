"""The frozen types that the layers hand on: options, dialogues, probes, labels, records, summaries and tables."""
