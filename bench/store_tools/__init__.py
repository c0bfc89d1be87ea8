"""What `memtrial store` measures and prints."""
