"""Writes a model as a folder that Python can import, and that needs only NumPy."""
