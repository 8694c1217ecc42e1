"""Finds entries that improve a template.

`search` directs the rounds. `candidates` lists the expressions to try, and `columns` the unused columns that
they may read. `cross_fitting` gives a template's held-out probabilities, from which `gain` estimates how much
a candidate would help.
"""
