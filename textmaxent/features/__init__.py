"""Tokens → attributes → predicates → a binary matrix. Start at `extractor.py`."""
