"""Bytes → rows, one reader a format. What a column of a table means is left to `roles`."""
