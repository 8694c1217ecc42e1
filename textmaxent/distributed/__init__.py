"""Training on events that are not all in memory: on disk, or on the workers of a cluster."""
