"""Turns the cells of a label column into a classifier's labels or a tagger's tags."""
