"""Which reader a path, a name or an object needs."""
