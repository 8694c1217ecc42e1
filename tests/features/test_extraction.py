"""The compiled extractor against a plain one that builds a tuple of strings for every predicate."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import extractor_for
from textmaxent import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Counts, Index, hash_strings
from textmaxent.features.attributes import Role
from textmaxent.features.names import list_predicates

FEATURES = {
    "window": "lower@-2..2",
    "pair": "text@-1 & suffix(1..2)",
    "pieces": "chars(2) & chars(3)@1",
    "lone_pieces": "chars(1..3)",
    "lone_test": "last",
    "rare": {"of": "prefix(1)", "when": "rare(3) & not is_title@-1"},
    "edges": "first@-1 & last@1",
    "field": "field(f)",
    "mixed": "field(f) & length",
    "tested": "is_title & lower@1",
}
HISTORY = {"history": "label@-2 & label@-1", "lexical": "label@-1 & lower"}
EXTRACTORS = {"classify": extractor_for(FEATURES), "tag": extractor_for(FEATURES | HISTORY, "tag")}
WORDS = st.sampled_from(["a", "A", "ab", "Ab", "aaa", "é", "<start-1>", ""])
ROWS = st.tuples(st.lists(st.tuples(WORDS, st.sampled_from("XY")), max_size=5), st.lists(WORDS, max_size=2))


def plain_values(atom, words, tags, field, at, counts):
    name, size = atom.attribute.name, atom.attribute.number
    if name == "field":
        return [value for value in field if value]
    if not 0 <= at < len(words):
        return [] if atom.attribute.is_test else [at if at < 0 else at - len(words) + 1]
    word, marked = words[at], f"‹{words[at].lower()}›"
    return {
        "text": [word],
        "lower": [word.lower()],
        "length": [str(len(word))],
        "prefix": [word[:size]],
        "suffix": [word[-size:]],
        "chars": [marked[start : start + size] for start in range(len(marked) - size + 1)],
        "label": [tags[at]],
        "rare": [True] * (counts[word] < size),
        "is_title": [True] * word.istitle(),
        "first": [True] * (at == 0),
        "last": [True] * (at == len(words) - 1),
    }[name]


def plain_event(plan, positions, words, tags, field, counts):
    predicates = set()
    for number, rule in enumerate(plan.rules):
        for token in positions if rule.reads_tokens else [0]:
            found = [
                (atom, plain_values(atom, words, tags, field, token + atom.offset, counts))
                for atom in rule.conditions + rule.atoms
            ]
            if all(bool(values) != (atom.role == Role.FORBID) for atom, values in found):
                parts = [values for atom, values in found if atom.role == Role.VALUE]
                predicates |= {(number, combination) for combination in product(*parts)}
    return predicates


def shown(number, values):
    parts = [v if isinstance(v, str) else f"<start{v}>" if v < 0 else f"<end+{v}>" for v in values]
    return number, " ".join(parts) if parts or not number else "true"


@settings(max_examples=150)
@given(st.lists(ROWS, min_size=1, max_size=4), st.sampled_from(["classify", "tag"]))
def test_keys_stand_one_for_one_for_the_plain_predicates(rows, task):
    extractor = EXTRACTORS[task]
    sentences = [[word for word, _ in row] for row, _ in rows]
    tags = [[tag for _, tag in row] for row, _ in rows]
    fields = [field for _, field in rows]
    counts = Counter(word for words in sentences for word in words)
    expected = [
        plain_event(extractor.plan, positions, words, labels, field, counts)
        for words, labels, field in zip(sentences, tags, fields, strict=True)
        for positions in ([[at] for at in range(len(words))] if task == "tag" else [range(len(words))])
    ]

    table = extractor.table_maker.table(Examples({"text": sentences, "f": fields}))
    history = [tag for labels in tags for tag in labels] if task == "tag" else []
    extractor = extractor.fit_states(extractor.count_states(lambda: [table]))
    events = list_predicates(extractor, table, history)
    assert [sorted((fired.rule, fired.value) for fired in event) for event in events] == [
        sorted(shown(*predicate) for predicate in event) for event in expected
    ]
    firings = extractor.extract(table, hash_strings(history))
    assert firings.keys.tolist() == [fired.key for event in events for fired in event]
    assert sorted(Counter(firings.keys.tolist()).values()) == sorted(
        Counter(p for event in expected for p in event).values()
    )


def test_each_text_column_has_its_own_predicates():
    extractor = extractor_for(
        {"word": "lower", "head": {"of": "shape", "source": "title"}}, texts=("title", "body")
    )
    table = extractor.table_maker.table(Examples({"title": ["Hi"], "body": ["hi you"]}))
    (event,) = list_predicates(extractor, table)
    assert [(extractor.plan.expression(fired.rule), fired.value, fired.tokens) for fired in event[1:]] == [
        ("title: lower", "hi", [0]),
        ("body: lower", "hi", [0]),
        ("body: lower", "you", [1]),
        ("title: shape", "Xx", [0]),
    ]


def test_an_explosion_of_combinations_is_refused_before_it_is_made():
    extractor = extractor_for({"it": "chars(2) & chars(3) & chars(4) & chars(5) & chars(6)"})
    with pytest.raises(TextmaxentError, match="fires more than"):
        extractor.extract(extractor.table_maker.table(Examples({"text": [["ab" * 50_000]]})))


def test_counts_add_up_and_the_index_finds_exactly_its_keys():
    random = np.random.default_rng(0)
    pool = random.integers(0, 2**64, 5000, np.uint64)
    parts = [random.choice(pool[:3000], 2000) for _ in range(3)]
    total = Counts.total(map(Counts.of, parts))
    expected = Counter(np.concatenate(parts).tolist())
    assert total.look_up(pool).tolist() == [expected[key] for key in pool.tolist()]
    ranks = {key: rank for rank, key in enumerate(sorted(expected))}
    assert Index.of(total.keys).find(pool).tolist() == [ranks.get(key, -1) for key in pool.tolist()]
