"""Floors under the scores on public corpora, with no setting but the template and the language."""

import pytest

from tests.support import ROOT, run, run_json


def trained(tmp_path, train, test, *options):
    scores = run_json("train", train, "-o", tmp_path / "m.tmx", "--test", test, *options)
    assert scores["converged"]
    return scores["test"] | {"megabytes": (tmp_path / "m.tmx").stat().st_size / 1e6}


def test_banking77(corpora, tmp_path):
    scores = trained(tmp_path, corpora / "banking77/train.csv", corpora / "banking77/test.csv")
    assert scores["examples"] == 3080
    assert scores["accuracy"] >= 0.9027
    assert scores["ece"] <= 0.03
    assert scores["megabytes"] < 10


def test_sst2(corpora, tmp_path):
    assert trained(tmp_path, corpora / "hub/sst2", corpora / "hub/sst2")["accuracy"] >= 0.8203


@pytest.mark.parametrize(
    ("name", "options", "floor"), [("trec", [], 0.892), ("waimai", ["--language", "zh"], 0.892)]
)
def test_short_texts(corpora, tmp_path, name, options, floor):
    assert (
        trained(tmp_path, corpora / name / "train.csv", corpora / name / "test.csv", *options)["accuracy"]
        >= floor
    )


def test_20newsgroups(corpora, tmp_path):
    scores = trained(tmp_path, corpora / "hub/20newsgroups", corpora / "hub/20newsgroups", "-t", "topic")
    assert scores["accuracy"] >= 0.8558
    assert scores["ece"] <= 0.03


def test_goemotions(corpora, tmp_path):
    assert trained(tmp_path, corpora / "hub/goemotions", corpora / "hub/goemotions")["micro_f1"] >= 0.57


def test_ppattach(corpora, tmp_path):
    folder, template = corpora / "ppattach", ROOT / "benchmarks" / "ppattach.yaml"
    assert trained(tmp_path, folder / "train.csv", folder / "dev.csv", "-t", template)["accuracy"] >= 0.83


def test_ewt(corpora, tmp_path):
    scores = trained(
        tmp_path, *(corpora / f"ud_english_ewt/en_ewt-ud-{split}.conllu" for split in ("train", "test"))
    )
    assert scores["accuracy"] >= 0.95
    assert scores["megabytes"] < 10


def test_conll2000(corpora, tmp_path):
    scores = trained(tmp_path, corpora / "conll2000/train.txt", corpora / "conll2000/test.txt", "-t", "chunk")
    assert scores["span_f1"] >= 0.936
    assert scores["unseen_labels"] == {"I-LST": 2}
    as_dataset = run_json(
        "evaluate", tmp_path / "m.tmx", corpora / "hub/conll2000", "--label-column", "chunk_tags"
    )
    assert as_dataset["span_f1"] == scores["span_f1"]


def test_wnut17(corpora, tmp_path):
    folder = corpora / "wnut17"
    assert (
        trained(tmp_path, folder / "wnut17train.conll", folder / "emerging.test.annotated", "-t", "ner")[
            "span_f1"
        ]
        >= 0.145
    )


def test_crfpps_chunking_template_gives_its_number_of_predicates(corpora, tmp_path):
    # Words alone and in the two pairs at the token; tags in every run of one to three within two tokens.
    runs = [(0, start, 1) for start in range(-2, 3)] + [(0, -1, 2), (0, 0, 2)]
    runs += [(1, start, length) for length in (1, 2, 3) for start in range(-2, 4 - length)]
    macros = [
        "/".join(f"%x[{start + step},{column}]" for step in range(length)) for column, start, length in runs
    ]
    (tmp_path / "template").write_text(
        "".join(f"U{number:02}:{line}\n" for number, line in enumerate(macros))
    )
    run("templates", "convert", tmp_path / "template", "-o", tmp_path / "t.yaml")
    options = ["-t", tmp_path / "t.yaml", "-o", tmp_path / "m.tmx", "--max-iter", 1, "--keep-rare"]
    summary = run_json("train", corpora / "conll2000/train.txt", *options)
    assert (len(macros), summary["predicates"]) == (19, 338_551 + 1)  # One is the bias.
