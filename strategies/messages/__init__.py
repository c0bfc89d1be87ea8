"""The `Message`, and a codec for each format. Live calls and logs are both read here."""
