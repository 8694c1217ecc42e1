"""Reads the exports of annotation tools, each by that tool's own rules.

A tool's file has two functions. `recognises` looks for the marks that the tool leaves, and
`read` says what in each record is input, what is an answer and what is unanswered.
`tasks.py` then merges the annotators' answers, in the same way for all tools.

To add a tool, write such a file and list it in `_TOOLS`.
"""

from textmaxent.data.exports import doccano, label_studio, prodigy, rasa, spacy
from textmaxent.data.source import ReadOptions, Source

# An export can hold the columns of a file that was imported from another tool, so the order matters.
_TOOLS = (spacy, rasa, label_studio, doccano, prodigy)


def read_export(source: Source, options: ReadOptions) -> Source | None:
    """Return the source with a row for each annotated text, or None if it is an ordinary table."""
    for tool in _TOOLS if source.sample and not source.states_layout else ():
        if tool.recognises(source, options):
            return tool.read(source, options)
    return None
