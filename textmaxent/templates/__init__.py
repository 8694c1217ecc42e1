"""YAML → a checked template."""
