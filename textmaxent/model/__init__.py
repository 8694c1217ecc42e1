"""The fitted model, its answers and its file."""
