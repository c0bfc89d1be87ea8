"""One file for each database. They hold opaque rows; all meaning is added above them."""
