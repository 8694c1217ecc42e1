"""Work on a wide array a few rows at a time, so that its temporaries stay small."""

_MOST_CELLS = 4_000_000


def row_slices(n_rows: int, width: int) -> list[slice]:
    """At least one, so that the parts can always be joined."""
    step = max(_MOST_CELLS // max(width, 1), 1)
    return [slice(start, min(start + step, n_rows)) for start in range(0, max(n_rows, 1), step)]
