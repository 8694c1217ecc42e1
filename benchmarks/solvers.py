"""The solvers against scikit-learn and NLTK, on the same matrices in the same run.

    python -m benchmarks.solvers [ROW ...] [--limit SECONDS] [--plot FILE.png]

Times include all that a solver does to prepare, but not compiling its kernels. A run of under two seconds
is repeated, and the median is shown.
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from math import inf
from pathlib import Path
from time import perf_counter

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.matrices import MATRICES, Matrix
from benchmarks.measuring import corpora_folder, median_seconds, peak_megabytes, print_table
from benchmarks.traces import Trace, fit_scikit_learn, nltk_updates, trace_ours, trace_scikit_learn
from textmaxent.solvers.objective import objective, seen_pairs
from textmaxent.solvers.problem import Prior
from textmaxent.solvers.solve import SOLVERS, solve

ROWS = (*MATRICES, "default-fit", "nltk", "growth")

_GAP = 0.01
_RACED = ("iis", "dual")
_PEERS = ("newton-cg", "lbfgs")
_SECONDS_FOR_A_CURVE = 3.0
_DEFAULT_LIMIT = 240.0
_DEFAULT_PLOT = Path("build/solvers.png")


def run(rows: Sequence[str] = ROWS, limit: float = _DEFAULT_LIMIT, plot: Path = _DEFAULT_PLOT) -> None:
    """A peer that has not come within the gap after `limit` seconds is stopped, and shown as a bound."""
    for solver in SOLVERS:  # Compiles the kernels.
        solve(_matrix("trec-words").tenth().problem(), solver, tol=0, max_iter=1)
    lines, curves = [], {}
    for name in [name for name in rows if name in MATRICES]:
        line, curves[name] = _race(_matrix(name), limit)
        lines.append([name, *line])
    if lines:
        print(f"Seconds until J is within {_GAP:.0%} of its optimum, and the ratio to scikit-learn's:\n")
        memory = [f"{name}, MB" for name in ["scikit-learn", *_RACED]]
        print_table(["Matrix", "Events × predicates × labels", "scikit-learn", *_RACED, *memory], lines)
        _draw(curves, plot)
    for name, table in [("default-fit", _default_fit), ("nltk", _nltk), ("growth", _growth)]:
        if name in rows:
            table()


@cache
def _matrix(name: str) -> Matrix:
    return MATRICES[name](corpora_folder())


def _race(matrix: Matrix, limit: float) -> tuple[list[object], tuple[float, dict[str, Trace]]]:
    """One line of the table, the optimum, and every solver's curve."""
    optimum = solve(matrix.problem(), tol=1e-6, max_iter=1000).objective_history[-1]
    target, closest = optimum * (1 + _GAP), optimum * (1 + 1e-4)
    traces = {
        solver: trace_ours(matrix, solver, closest, inf if solver in _RACED else _SECONDS_FOR_A_CURVE)
        for solver in SOLVERS
    }
    ours = [_median(traces[solver], partial(trace_ours, matrix, solver, target), target) for solver in _RACED]
    peers: dict[str, float] = {}
    for peer in _PEERS:
        # Once it has taken longer than the other, it cannot be the faster.
        again = partial(trace_scikit_learn, matrix, peer, target, min([limit, *peers.values()]))
        traces[f"scikit-learn {peer}"] = trace = again()
        peers[peer] = _median(trace, again, target)
    if min(min(trace.objectives) for trace in traces.values()) < optimum * (1 - 1e-4):
        raise SystemExit("A solver went below the supposed optimum, so the gaps are wrong.")
    faster = min(peers, key=peers.__getitem__)
    theirs, bound = (limit, "over ") if peers[faster] == inf else (peers[faster], "")
    x = matrix.x.astype(np.float32)
    memory = [peak_megabytes(partial(fit_scikit_learn, x, matrix, faster, max_iter=2))]
    memory += [_megabytes(matrix, solver) for solver in _RACED]
    line = [
        matrix,
        f"{bound}{theirs:.3g} ({'both' if bound else faster})",
        *(f"{own:.3g} ({bound}{theirs / own:.0f}×)" for own in ours),
        *(f"{size:.0f}" for size in memory),
    ]
    return line, (optimum, traces)


def _median(first: Trace, again: Callable[[], Trace], target: float) -> float:
    seconds = first.seconds_to(target)
    repeats = 8 if seconds < 0.2 else 2 if seconds < 2 else 0
    return statistics.median([seconds, *(again().seconds_to(target) for _ in range(repeats))])


def _draw(curves: dict[str, tuple[float, dict[str, Trace]]], path: Path) -> None:
    from matplotlib.figure import Figure

    n_columns = min(len(curves), 2)
    n_rows = -(-len(curves) // n_columns)
    figure = Figure((5.5 * n_columns, 3.6 * n_rows + 0.6), layout="constrained")
    for number, (name, (optimum, traces)) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(n_rows, n_columns, number)
        for solver, trace in traces.items():
            gaps = np.minimum.accumulate(trace.objectives) / optimum - 1
            axes.loglog(trace.seconds, gaps, ".-" if solver in SOLVERS else ".--", markersize=3, label=solver)
        axes.axhline(_GAP, color="grey", linewidth=0.8)
        axes.set(title=name, xlabel="seconds", ylabel="J / optimum − 1", ylim=(1e-4, None))
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=3 * n_columns + n_columns // 2
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    print(f"The objective against time is drawn in {path}.\n")


def _default_fit() -> None:
    matrix = _matrix("banking77-words")
    peer = LogisticRegression(C=matrix.variance, fit_intercept=False)
    x = matrix.x.astype(np.float32)
    theirs = median_seconds(lambda: peer.fit(x, matrix.labels))
    target = objective(matrix.problem(), peer.coef_.T.astype(np.float64))
    again = partial(trace_ours, matrix, "iis", target)
    ours = _median(again(), again, target)
    print("Seconds to the objective at which scikit-learn's default fit stops:\n")
    print_table(
        ["Matrix", "J", "scikit-learn", "iis"],
        [["banking77-words", f"{target:.1f}", f"{theirs:.3g}", f"{ours:.3g} ({theirs / ours:.0f}×)"]],
    )


def _nltk() -> None:
    matrix, updates = _matrix("trec-words"), 2
    problem = matrix.problem()
    problem = replace(
        problem, prior=Prior(pairs=seen_pairs(problem.matrix, problem.labels, problem.n_labels))
    )
    theirs, their_objective = nltk_updates(matrix, updates)
    our_objective = solve(problem, "iis-classic", tol=0, max_iter=updates).objective_history[-1]
    ours = median_seconds(lambda: solve(problem, "iis-classic", tol=0, max_iter=100)) / 100
    print("Textbook IIS on trec-words, with seen pairs and no prior:\n")
    print_table(
        ["Trainer", "Seconds an update", f"J after {updates} updates"],
        [
            ["NLTK", f"{theirs:.3g}", f"{their_objective:.4f}"],
            ["iis-classic", f"{ours:.3g} ({theirs / ours:.0f}×)", f"{our_objective:.4f}"],
        ],
    )


def _growth() -> None:
    lines = []
    for name in ["banking77-words", "banking77-characters", "ewt-tagger"]:
        (small_time, small_size), (time, size) = map(_cost_of_iis, [_matrix(name).tenth(), _matrix(name)])
        lines.append(
            [
                name,
                f"{small_time:.1f} → {time:.1f} ({time / small_time:.1f}×)",
                f"{small_size:.0f} → {size:.0f} ({size / small_size:.1f}×)",
            ]
        )
    print("iis on a tenth of the events, then on all:\n")
    print_table(["Matrix", "Milliseconds an iteration", "Peak MB"], lines)


def _cost_of_iis(matrix: Matrix) -> tuple[float, float]:
    ends: list[float] = []
    solve(matrix.problem(), tol=0, max_iter=12, watch=lambda _: ends.append(perf_counter()))
    return 1000 * float(np.median(np.diff(ends))), _megabytes(matrix, "iis")


def _megabytes(matrix: Matrix, solver: str) -> float:
    return peak_megabytes(partial(solve, matrix.problem(), solver, watch=lambda now: now.iteration == 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; all by default")
    parser.add_argument("--limit", type=float, default=_DEFAULT_LIMIT, help="seconds that a peer may take")
    parser.add_argument("--plot", type=Path, default=_DEFAULT_PLOT)
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"unknown rows {sorted(unknown)}; choose from {', '.join(ROWS)}")
    run(arguments.rows or ROWS, arguments.limit, arguments.plot)
