"""Inducing templates: `search` tries `candidates` by their `gain`, some of them over the spare `columns`."""
