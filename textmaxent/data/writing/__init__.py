"""Writes results to files and streams, batch by batch."""
