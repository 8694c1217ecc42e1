"""Scores for a model's predictions, their confidence intervals, and comparisons between models."""
