"""Cells → labels."""
