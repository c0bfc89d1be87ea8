"""What `import memtrial` offers of the harness: it starts the work, and presents what comes back."""
