"""Questions asked of a finished run: why a fact was lost, what to ship, what changed."""
