"""Readers of file formats, one a file. `registry.py` lists them, and says how to add one."""
