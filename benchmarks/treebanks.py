"""Treebanks from raw text, beside UDPipe 1: python -m benchmarks.treebanks [ours|udpipe] [ewt|sequoia]

Both systems train on the training split with default settings, and get the same test paragraphs. The official
scorer gives the scores. Times are CPU seconds. UDPipe has no parser here, and needs 45 minutes for EWT.
"""

import io
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

from udtools.udeval import evaluate, load_conllu

from benchmarks.measuring import corpora_folder, print_table
from textmaxent import SequenceTagger, load
from textmaxent.base.examples import Examples
from textmaxent.cli.tag_writers import tag_output
from textmaxent.data.source import Rows
from textmaxent.data.written import written_paragraphs
from textmaxent.model.raw_text import tag_inputs
from textmaxent.model.tagging import Search

_TREEBANKS = {"ewt": "ud_english_ewt/en_ewt-ud-", "sequoia": "ud_french_sequoia/fr_sequoia-ud-"}
_COLUMNS = ("Words", "Sentences", "UPOS", "UFeats", "Lemmas")

Annotate = Callable[[list[str]], str]
"""Turns paragraphs into CoNLL-U."""


def ours(train: Path, folder: Path) -> Annotate:
    SequenceTagger(label_column=["upos", "feats", "lemma"]).fit(train).save(folder / "model.tmx")
    model, output = load(folder / "model.tmx")._model, folder / "tagged.conllu"

    def annotate(texts: list[str]) -> str:
        with tag_output(output, "conllu", model, exact_csv=False, marginals=False, n_best=False) as write:
            write(texts, tag_inputs(model, Examples({"form": texts}), Search()), Rows({}, "", []))
        return output.read_text(encoding="utf-8")

    return annotate


def udpipe(train: Path, folder: Path) -> Annotate:
    from ufal import udpipe as peer

    reader, sentences = peer.InputFormat.newConlluInputFormat(), peer.Sentences()
    reader.setText(train.read_text(encoding="utf-8"))
    while reader.nextSentence(sentence := peer.Sentence()):
        sentences.push_back(sentence)
    trained = peer.Trainer.train("morphodita_parsito", sentences, peer.Sentences(), "", "", "none")
    (folder / "model.udpipe").write_bytes(trained)
    model = peer.Model.load(str(folder / "model.udpipe"))
    return lambda texts: peer.Pipeline(model, "tokenize", "", "none", "conllu").process("\n\n".join(texts))


def official_scores(gold: str, predicted: str) -> dict[str, float]:
    """The scorer wants a tree, so every word is attached to the first."""

    def loaded(content: str) -> object:
        rows = [line.split("\t") for line in content.splitlines()]
        for cells in (cells for cells in rows if len(cells) == 10 and cells[0].isdecimal()):
            cells[6:9] = ["0", "root", "_"] if cells[0] == "1" else ["1", "dep", "_"]
        return load_conllu(io.StringIO("".join("\t".join(cells) + "\n" for cells in rows)), "", {})

    return {name: score.f1 for name, score in evaluate(loaded(gold), loaded(predicted)).items()}


def run(chosen: list[str]) -> None:
    warnings.simplefilter("ignore")
    rows = []
    for name in [name for name in _TREEBANKS if name in chosen] or _TREEBANKS:
        train, test = (corpora_folder() / f"{_TREEBANKS[name]}{split}.conllu" for split in ("train", "test"))
        gold = test.read_text(encoding="utf-8")
        lines = [block.splitlines() for block in gold.strip().split("\n\n")]
        paragraphs = written_paragraphs(Examples({}, conllu_lines=lines))
        texts, n_tokens = (
            [one.text for one in paragraphs],
            sum(len(own) for one in paragraphs for own in one.sentences),
        )
        for system in [one for one in (ours, udpipe) if one.__name__ in chosen] or (ours, udpipe):
            with tempfile.TemporaryDirectory() as folder:
                began = time.process_time()
                annotate = system(train, Path(folder))
                training = time.process_time() - began
                annotate(["This loads it."])
                began = time.process_time()
                predicted = annotate(texts)
                speed = n_tokens / (time.process_time() - began)
            scores = official_scores(gold, predicted)
            rows.append(
                [
                    name,
                    system.__name__,
                    *(f"{100 * scores[one]:.2f}" for one in _COLUMNS),
                    f"{training:.0f}",
                    f"{speed:,.0f}",
                ]
            )
    print_table(["", "", *_COLUMNS, "Training, s", "Tokens a second"], rows)


if __name__ == "__main__":
    run(sys.argv[1:])
