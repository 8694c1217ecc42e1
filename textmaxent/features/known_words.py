"""Which words a trained model knows."""

from dataclasses import dataclass

import numpy as np

from textmaxent.base.keys import Index, extend, hash_strings
from textmaxent.features.counting import Counts


@dataclass(frozen=True, eq=False)
class WordLookUp:
    """Few classifiers have a vocabulary, but most have a predicate for each word."""

    vocabulary: Counts
    index: Index
    word_rules: tuple[tuple[np.uint64, bool], ...]
    """For each rule whose value is one whole word: its seed, and whether the word is in lower case."""

    def __call__(self, words: list[str]) -> list[bool]:
        hashes = hash_strings(words), hash_strings([word.lower() for word in words])
        known = self.vocabulary.look_up(hashes[0]) + self.vocabulary.look_up(hashes[1]) > 0
        for seed, is_lower in self.word_rules:
            keys = np.array([extend(seed, value) for value in hashes[is_lower]], np.uint64)
            known |= self.index.find(keys) >= 0
        return known.tolist()
