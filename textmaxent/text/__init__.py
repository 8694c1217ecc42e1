"""Raw text → tokens and sentences."""
