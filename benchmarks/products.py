"""Seeded, made-up product titles, for any number of categories.

Categories come in departments, which share brands and adjectives. A category has a few nouns, some of which
it shares with others of its department. Sizes of categories follow a power law, a title may lack its noun,
and some products are filed under a neighbouring category.
"""

from itertools import product

import numpy as np

_DEPARTMENT = 20
_ONSETS, _VOWELS = "b br c ch d f g h k l m n p pl r s st t v", "a e i o u ea"
_SYLLABLES = list(map("".join, product(_ONSETS.split(), _VOWELS.split(), ("", "", "n", "r", "t"))))
_WITHOUT_NOUN, _MISFILED, _WITH_CODE = 0.1, 0.03, 0.3


def product_titles(n_titles: int, n_labels: int, seed: int = 0) -> tuple[list[str], list[str]]:
    """The catalogue depends only on `n_labels`, so two seeds give a training and a test split."""
    catalogue, random = np.random.RandomState(n_labels), np.random.RandomState(seed)

    def words(count: int) -> np.ndarray:
        return np.array([
            "".join(_SYLLABLES[at] for at in catalogue.randint(len(_SYLLABLES), size=catalogue.randint(2, 4)))
            for _ in range(count)
        ])  # fmt: skip

    def common(choices: np.ndarray, count: int = 1) -> list[str]:
        """Earlier choices are likelier."""
        return choices[((len(choices) + 1) ** random.random_sample(count)).astype(int) - 1].tolist()

    n_departments = -(-n_labels // _DEPARTMENT)
    general, all_brands = words(500), words(10 * n_departments)
    brands = [catalogue.choice(all_brands, 30) for _ in range(n_departments)]
    adjectives = [words(60) for _ in range(n_departments)]
    all_nouns = [words(3 * _DEPARTMENT) for _ in range(n_departments)]
    nouns = [catalogue.choice(all_nouns[label // _DEPARTMENT], 4, False) for label in range(n_labels)]
    own = [catalogue.choice(adjectives[label // _DEPARTMENT], 6, False) for label in range(n_labels)]
    shares = catalogue.permutation(np.arange(1, n_labels + 1) + 20.0) ** -0.7

    titles, labels = [], []
    for label in random.choice(n_labels, n_titles, p=shares / shares.sum()):
        department = label // _DEPARTMENT
        parts = common(own[label], random.randint(1, 3)) + common(adjectives[department], random.randint(2))
        parts += common(nouns[label], 0 if random.rand() < _WITHOUT_NOUN else random.randint(1, 3))
        parts += common(general, random.randint(1, 4))
        if random.rand() < _WITH_CODE:
            parts.append(f"{chr(65 + random.randint(26))}{random.randint(1000)}")
        titles.append(" ".join([common(brands[department])[0].title(), *parts]))
        if random.rand() < _MISFILED:
            label = min(department * _DEPARTMENT + random.randint(_DEPARTMENT), n_labels - 1)
        labels.append(f"category {label}")
    return titles, labels
