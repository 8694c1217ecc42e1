"""Rows → roles, alike for files, datasets, data frames and lists.

A role is given only where one reading is plausible. Otherwise the refusal shows the rows and the flags.
"""
