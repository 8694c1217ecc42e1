"""Solvers that update one predicate or one event at a time, and so need all the events in memory.

    iis              the default solver: the loop over sweeps
    many_labels      one sweep, for any number of labels
    two_labels       one sweep, for two labels
    iis_sparse       the loop for thousands of labels, which keeps a few candidate labels for each event
    candidates       chooses those candidates
    candidate_sweep  one sweep over them
    dual             the dual solver

They all read the problem through `merged`, which holds the matrix as `columns` arranges it.
"""
