"""Solvers that update all the weights at once. They read only sums over events, so they can stream.

lbfgs        SciPy's L-BFGS-B
iis_classic  textbook IIS
gis          textbook GIS
scaling      the exact update of those two
streamed     `iis` for events that are not in memory: chooses the pairs to train
accelerated  its iterations
pair_sums    its sums over one block of events
"""
