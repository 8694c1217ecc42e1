"""Makes the most of few labels: with their descriptions, unlabelled text, and more views of a text."""
