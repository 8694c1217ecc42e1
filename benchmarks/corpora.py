"""The public corpora, read once into plain lists so that every system gets the same examples."""

from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.measuring import corpora_folder
from textmaxent.base.examples import Examples
from textmaxent.data.inputs import Input, open_examples
from textmaxent.data.source import ReadOptions
from textmaxent.training.preparing import ModelSpec, open_training_data


@dataclass(frozen=True)
class Corpus:
    train: str
    test: str
    template: str = "text"
    language: str = "en"
    dev: str | None = None
    """For the peers, which choose a multi-label threshold on it."""

    def path(self, split: str) -> Path:
        return corpora_folder() / getattr(self, split)

    def read(self, split: str) -> Examples:
        """The texts or tokens are under "text"."""
        spec = ModelSpec(self.template, language=self.language)
        extractor, _ = open_training_data(Input(self.path("train")), spec)
        reader = open_examples(Input(self.path(split), ReadOptions(default_split=split)), extractor)
        examples, name = reader.read_all(), extractor.schema.texts[0]
        return replace(
            examples, inputs={"text" if key == name else key: cells for key, cells in examples.inputs.items()}
        )


CLASSIFYING = {
    "banking77": Corpus("banking77/train.csv", "banking77/test.csv"),
    "trec": Corpus("trec/train.csv", "trec/test.csv"),
    "sst2": Corpus("hub/sst2", "hub/sst2"),
    "waimai": Corpus("waimai/train.csv", "waimai/test.csv", language="zh"),
    "20newsgroups": Corpus("hub/20newsgroups", "hub/20newsgroups", "topic"),
}
GOEMOTIONS = Corpus("hub/goemotions", "hub/goemotions", dev="hub/goemotions")
SICK = Corpus("sick/train.tsv", "sick/test.tsv", "pair")
TAGGING = {
    "ewt": Corpus("ud_english_ewt/en_ewt-ud-train.conllu", "ud_english_ewt/en_ewt-ud-test.conllu", "pos"),
    "conll2000": Corpus("conll2000/train.txt", "conll2000/test.txt", "chunk"),
    "wnut17": Corpus("wnut17/wnut17train.conll", "wnut17/emerging.test.annotated", "ner"),
    "btc": Corpus("btc/train.conll", "btc/test.conll", "ner"),
}
