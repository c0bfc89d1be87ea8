"""From raw records and labels to figures with intervals."""
