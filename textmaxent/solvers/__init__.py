"""The objective and its solvers, on arrays only. A default fit reads in this order:

problem            Problem, Prior and Solution, with the objective J
solve              checks a problem and calls the solver by name
iis                the default solver's loop, which `monitor` ends
columns, merged    the problem with equal columns merged, in the arrays that kernels read
iis_root           the IIS equation for one predicate, and the relaxation of its root
iis_many_labels    one sweep, written in the SIMD operations of `lanes`; or `iis_two_labels`

With thousands of labels the loop is `iis_sparse`, whose sweep is `iis_candidates`.

The other solvers are `dual`, which shares the merged problem, and four that need only sums over events:
`lbfgs`, `iis_classic`, `gis` and `iis_summed`. They share `objective`, and the last three `scaling`.
`summed` runs them on events that are not in memory.
"""
