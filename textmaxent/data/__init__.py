"""Reads users' data as `Examples`, and writes results to files.

Reading has four steps. Each has its own package, and none imports a later one except `locations`, which
hands the files that it finds to `formats`.

1. `locations/` finds the files behind a folder, a corpus name or `hf:OWNER/NAME`.
2. `formats/` turns a file into a `Source`: named columns, read in batches of `Rows`.
3. `schema/` decides what a row is, and which columns hold the texts and the labels.
4. `labels/` turns the cells of the label column into labels or tags.

`opening.py` gives the `Source` for any data, and `reading.py` gives its `Examples`. `writing/` goes
the other way.
"""
