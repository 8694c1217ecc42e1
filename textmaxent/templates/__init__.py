"""Reads feature templates from YAML files or dicts, and checks them."""
