import pytest

from tests.analysis.small_models import (
    LABELS,
    SENTENCES,
    TAGS,
    TEST_LABELS,
    TEST_SENTENCES,
    TEST_TAGS,
    TEST_TEXTS,
    TEXTS,
    label_lists,
    noun_chunks,
)
from tests.support import ROOT, run, run_json
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError
from textmaxent.sequence.spans import find_spans

ENDINGS = {"features": {"end": "suffix(2)"}}
WORDS = {"features": {"word": "lower"}}


def lines(path):
    return (ROOT / "corpora" / path).read_text(encoding="utf-8").split("\n")


def test_several_models_are_named_and_their_changes_placed(classifier, classifier_path, tmp_path):
    others = {name: TextClassifier(one).fit(TEXTS, LABELS) for name, one in (("a", WORDS), ("b", ENDINGS))}
    command = ["evaluate", classifier_path, "demo"]
    for name, other in others.items():
        other.save(tmp_path / name)
        command += ["--compare", tmp_path / name]
    scores = run_json(*command, "--report", tmp_path / "r.html")
    assert scores["comparison"].items() <= scores["comparisons"][0].items()
    ours, shown = classifier.predict(TEST_TEXTS) == TEST_LABELS, run(*command).stdout
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    for found, (name, other) in zip(scores["comparisons"], others.items(), strict=True):
        theirs = other.predict(TEST_TEXTS) == TEST_LABELS
        assert (found["name"], found["other_name"]) == ("classifier.tmx", name)
        assert sorted(row["row"] for row in found["broken"]) == list((theirs & ~ours).nonzero()[0])
        assert sorted(row["row"] for row in found["mended"]) == list((ours & ~theirs).nonzero()[0])
        for row in found["broken"] + found["mended"]:
            assert (
                row["text"] in lines("demo/test.csv")[int(row["place"].removeprefix("test.csv, line ")) - 1]
            )
        worst = found["broken"][0]
        assert worst["predicted"] != worst["label"] == worst["other_predicted"]
        for text in (shown, page):
            assert f"Against {name}" in text and worst["place"] in text
        before = other.evaluate(TEST_TEXTS, TEST_LABELS)["per_label"]
        changes = {label: row["f1"] - before[label]["f1"] for label, row in scores["per_label"].items()}
        assert {label: row["difference"] for label, row in found["label_changes"].items()} == changes
    for compare, names in ((others, ["a", "b"]), (list(others.values()), ["compare[0]", "compare[1]"])):
        listed = classifier.evaluate(TEST_TEXTS, TEST_LABELS, compare=compare)["comparisons"]
        assert [one["other_name"] for one in listed] == names
        assert listed[1]["label_changes"] == scores["comparisons"][1]["label_changes"]
    with pytest.raises(TextmaxentError, match="should be a trained model"):
        classifier.evaluate(TEST_TEXTS, TEST_LABELS, compare=[classifier, "a.tmx"])


def test_models_with_one_file_name_go_by_their_paths(classifier, classifier_path, tmp_path):
    classifier.save(other := tmp_path / classifier_path.name)
    (found,) = run_json("evaluate", classifier_path, "demo", "--compare", other)["comparisons"]
    assert (found["name"], found["other_name"]) == (str(classifier_path), str(other))
    assert found["broken"] == found["mended"] == []


def test_any_one_label_breaks_or_mends_a_list():
    gold = label_lists(TEST_TEXTS, TEST_LABELS)
    model = TextClassifier(WORDS).fit(TEXTS, label_lists(TEXTS, LABELS))
    other = TextClassifier(ENDINGS).fit(TEXTS, [[label] for label in LABELS])
    (found,) = model.evaluate(TEST_TEXTS, gold, compare=other)["comparisons"]
    ours, theirs = model.predict(TEST_TEXTS), other.predict(TEST_TEXTS)
    for kind, better, worse in (("broken", theirs, ours), ("mended", ours, theirs)):
        rows = [
            row
            for row, right in enumerate(gold)
            if any((one in better[row]) == (one in right) != (one in worse[row]) for one in model.classes_)
        ]
        assert sorted(row["row"] for row in found[kind]) == rows != []
        for row in found[kind]:
            assert (row["predicted"], row["other_predicted"]) == (ours[row["row"]], theirs[row["row"]])


def test_a_taggers_tokens_have_their_own_lines(tagger_path, tmp_path):
    SequenceTagger(ENDINGS).fit(SENTENCES, TAGS).save(tmp_path / "m")
    scores = run_json("evaluate", tmp_path / "m", "demo-pos", "--compare", tagger_path)
    (found,) = scores["comparisons"]
    assert len(found["mended"]) - len(found["broken"]) == round(found["difference"] * scores["tokens"]) < 0
    for row in found["broken"]:
        cells = lines("demo-pos/test.conllu")[int(row["place"].split(", ")[1].split()[1]) - 1].split("\t")
        assert (cells[1], cells[3]) == (row["words"], row["label"]) and f"[{row['words']}]" in row["text"]


def test_span_taggers_are_compared_span_by_span():
    gold = noun_chunks(TEST_TAGS)
    model, other = (SequenceTagger(one).fit(SENTENCES, noun_chunks(TAGS)) for one in (ENDINGS, WORDS))
    (found,) = model.evaluate(TEST_SENTENCES, gold, compare=other)["comparisons"]
    right, ours, theirs = (
        {(row, span.start, span.end) for row, tags in enumerate(sentences) for span in find_spans(tags)}
        for sentences in (gold, model.predict(TEST_SENTENCES), other.predict(TEST_SENTENCES))
    )
    lost, spurious = (right & theirs) - ours, ours - right - theirs
    assert lost and spurious and list(found["label_changes"]) == ["NP"]
    broken = {(row["row"], row["start"], row["end"]): row["predicted"] for row in found["broken"]}
    assert broken == dict.fromkeys(lost) | dict.fromkeys(spurious, "NP")
