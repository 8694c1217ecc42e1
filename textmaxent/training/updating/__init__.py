"""Updating a trained model with new examples. `update.py` has the recipe."""
