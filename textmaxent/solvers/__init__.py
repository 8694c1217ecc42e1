"""The objective J of a maximum-entropy model, and the solvers that minimise it. They see only arrays.

    problem        `Problem`, `Prior` and `Solution`, with the definition of J
    solve          checks a problem, and calls a solver by its name
    monitor        decides when a solver stops
    objective      J and its gradient, from sums over events
    iis_step       the IIS step of one feature, its relaxation, and centring
    merging        merges the predicates that hold in the same events
    active_pairs   the pairs that have a weight in a sparse problem
    sequential/    solvers that update one predicate or event at a time: the default `iis`, and `dual`
    simultaneous/  solvers that update all the weights at once: `iis-classic`, `gis`, `lbfgs`, streamed `iis`

To follow a default fit, read `problem`, `solve`, `sequential/iis`, `iis_step` and `sequential/many_labels`.
"""
