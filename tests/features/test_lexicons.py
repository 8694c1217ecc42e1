import pytest

from tests.support import yielded
from textmaxent import SequenceTagger, TextmaxentError, load
from textmaxent.templates.loading import load_template

LEXICONS = {
    "list": ["New York", "York", "St. Louis", "Straße"],
    "map": {"New York": ["city", "state"], "Turkey": "country", "turkey": "bird", "York": "city"},
}


def each(feature, text):
    tokens = text.split()
    found = yielded(feature, tokens, tags=["X"] * len(tokens), lexicons=LEXICONS)
    return ["+".join(values) for values in found]


@pytest.mark.parametrize(
    ("feature", "text", "expected"),
    [
        ("in(list)", "new york York", ["", "", "true"]),
        ("in(list, ignore_case)", "new YORK STRASSE new", ["true", "true", "true", ""]),
        ("in(list, bio)", "New York York New York to", ["B", "I", "B", "B", "I", ""]),
        ("in(map)", "New York Turkey TURKEY", ["city+state", "city+state", "country", "bird"]),
        ("in(map, ignore_case)", "TURKEY", ["country+bird"]),
        ("in(map, bio, ignore_case)", "new york york", ["B-city+B-state", "I-city+I-state", "B-city"]),
        ("in(map, 1, bio)", "New York", ["B-c+B-s", "I-c+I-s"]),
        ("in(map, bio)@-1 & lower", "York is", ["<start-1> york", "B-city is"]),
        ({"of": "lower", "when": "in(map)"}, "New York is", ["new", "york", ""]),
        ({"of": "lower", "when": "not in(list, bio)"}, "New York is", ["", "", "is"]),
        ("after(list, ignore_case)", "york is . so", ["", "true", "", ""]),
    ],
)
def test_case_classes_and_marks(feature, text, expected):
    assert each(feature, text) == expected


@pytest.mark.parametrize("text", ["St. Louis", "st. louis", "ST. LOUIS"])
def test_a_phrase_matches_however_its_case_makes_it_split(text):
    found = yielded("in(list, ignore_case, bio) & lower", f"in {text} now", lexicons=LEXICONS)
    assert found[0].startswith("B st") and found[-1] == "I louis"


def test_classes_with_one_prefix_fire_once():
    assert yielded("in(x, 1)", ["a"], tags=["X"], lexicons={"x": {"a": ["01", "00", "01"]}}) == [["0"]]


def test_a_file_gives_a_word_a_line_for_each_class(tmp_path):
    (tmp_path / "x.txt").write_text("paris\tcity\nrome\tcity\nparis\tperson\nparis\tcity\nrome\tcity\n")
    template = load_template({"features": {"a": "in(x)"}, "lexicons": {"x": tmp_path / "x.txt"}})
    assert template.lexicons["x"] == {"paris": ["city", "person"], "rome": "city"}


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        ("in(map, ignorecase)", "Did you mean 'ignore_case'"),
        ("after(map, bio)", "after has no option 'bio'"),
        ("in(list, 2, bio)", "is a word list"),
        ("in(map, 1, 2)", "whole number or a range"),
        ("in(mpa, bio)", "Did you mean 'map'"),
    ],
)
def test_a_wrong_option_is_refused(feature, words):
    with pytest.raises(TextmaxentError, match=words):
        each(feature, "York")


def test_a_saved_tagger_finds_entries_that_training_never_saw(tmp_path):
    names = {"New York": "city", "San Jose": ["city", "person"], "Rome": "city", "Oslo": "city"}
    template = {"features": {"name": "in(names, ignore_case, bio)"}, "lexicons": {"names": names}}
    tokens, tags = [["to", "New", "York", "or", "Rome"]] * 9, [["O", "B-L", "I-L", "O", "B-L"]] * 9
    SequenceTagger(template).fit(tokens, tags).save(tmp_path / "m.tmx")
    assert load(tmp_path / "m.tmx").predict([["oslo", "SAN", "JOSE", "x"]]) == [["B-L", "B-L", "I-L", "O"]]
