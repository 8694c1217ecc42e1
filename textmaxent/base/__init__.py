"""Helpers that every layer shares: errors, examples, files, hashing, threads and compiled kernels."""
