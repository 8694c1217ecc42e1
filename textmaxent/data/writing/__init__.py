"""Results → files, batch by batch."""
