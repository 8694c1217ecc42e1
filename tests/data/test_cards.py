import csv
import re
from collections import Counter
from pathlib import Path

import pytest

from textmaxent.data.locations.cards import all_cards, find_card

CARDS = all_cards()
TEMPLATES = {"classify": {"text", "words", "topic", "sentiment"}, "tag": {"pos", "chunk", "ner"}}
UPOS = "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X"


def each(cards):
    return pytest.mark.parametrize("card", cards, ids=lambda card: card.name)


def words(text):
    """What is left of a text without its case and punctuation, so that near copies compare equal."""
    return tuple(re.findall(r"\w+", text.lower()))


def demo_rows(split):
    with open(find_card("demo").files[split], encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, strict=True)
    assert header == ["text", "label"]
    return rows


def demo_sentences(split):
    text = find_card("demo-pos").files[split].read_text(encoding="utf-8")
    assert text.endswith("\n\n")
    return [
        [line.split("\t") for line in block.splitlines() if not line.startswith("#")]
        for block in text.removesuffix("\n\n").split("\n\n")
    ]


def test_a_card_is_found_by_name():
    card = find_card("banking77")
    assert (card.id, card.subset, card.files) == ("legacy-datasets/banking77", None, {})
    assert (card.text_columns, card.label_column) == (("text",), "label")
    assert card in CARDS


@pytest.mark.parametrize("name", ["", "absent", "demo.yaml", "./demo", "../corpora/demo", "*", "x" * 5000])
def test_anything_but_a_name_finds_no_card(name):
    assert find_card(name) is None


def test_sst2_is_tested_on_its_labelled_split():
    assert find_card("sst2").splits == {"train": "train", "test": "validation"}


@each(CARDS)
def test_card_is_complete_and_consistent(card):
    for text in (card.description, card.label_column, card.language, card.licence, card.citation):
        assert isinstance(text, str) and text and text == text.strip()
    assert card.template in TEMPLATES[card.task]
    assert card.text_columns and card.label_column not in card.text_columns
    assert card.task == "classify" or len(card.text_columns) == 1
    assert {"train", "test"} <= set(card.splits) <= {"train", "dev", "test"}
    assert len(set(card.splits.values())) == len(card.splits)
    assert bool(card.id) != bool(card.files)


@each([card for card in CARDS if card.id])
def test_hub_card_names_its_owner_year_and_sources(card):
    assert re.fullmatch(r"[\w.-]+/[\w.-]+", card.id)
    assert re.search(r"\(\d{4}\)", card.citation)
    assert re.fullmatch(r"https://\S+( https://\S+)*", card.source)


@each([card for card in CARDS if card.files])
def test_shipped_card_has_its_files_and_says_who_made_them(card):
    assert set(card.files) == set(card.splits)
    assert all(path.is_file() for path in card.files.values())
    assert "model-written and model-labelled" in card.description.lower()


@each(CARDS)
def test_docs_agree_with_card(card):
    page = (Path(__file__).parents[2] / "docs" / "corpora.md").read_text(encoding="utf-8")
    (row,) = [line for line in page.splitlines() if line.startswith(f"| `{card.name}` |")]
    assert f"`{card.template}`" in row
    if card.id:
        assert f"`{card.id}`" in row and card.licence in row
        assert card.subset is None or f"`{card.subset}`" in row


def test_demo_has_every_label_in_both_splits():
    train, test = (Counter(label for _, label in demo_rows(split)) for split in ("train", "test"))
    assert set(train) == set(test) and len(train) == 8 and "billing" in train
    assert set(train.values()) == {50}
    assert test.total() == 101 and min(test.values()) >= 12


def test_demo_repeats_no_message_and_lacks_the_one_that_the_demo_predicts():
    messages = [words(text) for split in ("train", "test") for text, _ in demo_rows(split)]
    assert all(messages)
    assert len(set(messages)) == len(messages)
    assert words("I was charged twice for my last order") not in messages


@pytest.mark.parametrize(("split", "size"), [("train", 150), ("test", 50)])
def test_demo_pos_is_conllu_with_universal_tags(split, size):
    sentences = demo_sentences(split)
    assert len(sentences) == size
    for sentence in sentences:
        for position, (number, form, lemma, tag, *rest) in enumerate(sentence, start=1):
            assert number == str(position)
            assert form.split() == [form]
            assert tag in UPOS.split()
            assert (tag == "PUNCT") == (form in ".,?!")
            assert [lemma, *rest] == ["_"] * 7


def test_demo_pos_repeats_no_sentence_and_tests_no_unseen_tag():
    train, test = demo_sentences("train"), demo_sentences("test")
    texts = [words(" ".join(token[1] for token in sentence)) for sentence in train + test]
    assert len(set(texts)) == len(texts)
    assert {token[3] for sentence in test for token in sentence} <= {
        token[3] for sentence in train for token in sentence
    }
