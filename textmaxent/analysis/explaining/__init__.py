"""Shows why a model answers as it does: explanations, its strongest weights, and the HTML report."""
