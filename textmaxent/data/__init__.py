"""Users' data → `Examples`, in three stages, and results → files.

finding/   which reader a path, a name or an object needs
formats/   1. bytes → rows, one reader a format
roles/     2. rows → roles: the task, and the columns of texts, tokens, labels and sentence ids
labels/    3. cells → labels
reading.py joins the stages, and writing/ goes the other way.
"""
