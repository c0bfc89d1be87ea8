"""A run from start to end: it reads the corpus, then replays, times, asks for answers and scores."""
