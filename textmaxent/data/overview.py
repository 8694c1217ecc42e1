"""Counts the examples and labels of a dataset, for `textmaxent data`."""

from collections import Counter
from itertools import chain, islice
from typing import Any

from textmaxent.base.examples import is_doc
from textmaxent.data.reading import ExampleReader


def summarise_examples(reader: ExampleReader, n_first: int) -> dict[str, Any]:
    """Read all the data, a batch at a time, and return its counts and its first `n_first` examples."""
    is_tagged = reader.schema.task == "tag"
    counts, firsts = Counter[str](), list[dict[str, Any]]()
    n_examples = n_tokens = 0
    multi_label = False
    for examples, rows in reader:
        labels = examples.labels or ()
        has_lists = any(isinstance(label, list) for label in labels[:1])
        counts.update(
            one for one in (chain.from_iterable(labels) if has_lists else labels) if one is not None
        )
        multi_label |= has_lists and not is_tagged
        n_examples += len(examples)
        if is_tagged:
            n_tokens += sum(
                len(one) for one in examples.inputs[reader.schema.texts[0]] if not isinstance(one, str)
            )
        for row in islice(range(len(rows)), n_first - len(firsts)):
            inputs = {name: _as_json(cells[row]) for name, cells in examples.inputs.items()}
            firsts.append(
                {"place": rows.where(row), "inputs": inputs, "label": labels[row] if labels else None}
            )
    return {
        "multi_label": multi_label,
        "examples": n_examples,
        **({"tokens": n_tokens} if is_tagged else {}),
        "unlabelled": reader.unlabelled,
        "labels": len(counts),
        "label_counts": dict(counts.most_common()),
        "first": firsts,
    }


def _as_json(cell: Any) -> Any:
    return [token.text for token in cell] if is_doc(cell) else cell
