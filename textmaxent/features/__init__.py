"""Turns examples into a binary matrix of events × predicates, as a template describes.

Start with `extractor.py`, which directs these steps:

    template → rules      syntax.py parses expressions, attributes.py defines the names, rules.py expands
    examples → tokens     tokens.py
    tokens → table        attributes.py computes one column for each attribute, table.py stores the columns
    rules × table → keys  extraction.py hashes each predicate that fires
    keys → matrix         extractor.py looks the keys up in the vocabulary

An event is one decision: a text for a classifier, a token for a tagger. A predicate is a rule with values,
such as `lower@-1 & lower = "new york"`. A segment is one text column of one example.
"""
