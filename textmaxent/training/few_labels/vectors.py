"""Gives each example one dense vector, by which similar examples can be found."""

import numpy as np

from textmaxent.base.examples import Examples
from textmaxent.base.keys import Counts, Index
from textmaxent.base.sparse import as_matrix
from textmaxent.encoders.encoder import Float32s
from textmaxent.features.extractor import FeatureExtractor, stacked
from textmaxent.features.tokens import text_views

_LATENT_DIMENSIONS = 300


def example_vectors(extractor: FeatureExtractor, examples: Examples) -> Float32s:
    """Return unit vectors: the encoder's views side by side, or else a summary of the predicates."""
    maker = extractor.table_maker
    tables = list(map(maker.table, maker.batches(examples)))
    if views := text_views(tables[0].vectors):
        parts = (np.concatenate([table.vectors[key] for table in tables]) for key in views)
        return unit_rows(np.hstack([centred(part.reshape(len(examples), -1)) for part in parts]))
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.utils.extmath import randomized_svd

    # This is latent semantic analysis, over the predicates that occur at least twice.
    fitted = extractor.fit_states(extractor.count_states(lambda: tables))
    extracted = [fitted.extract(table).compact() for table in tables]
    keys, counts = Counts.total(Counts.of(part.keys) for part in extracted)
    fitted = fitted.with_fitted(vocabulary=Index.of(keys[counts > 1]))
    matrix = as_matrix(stacked(list(map(fitted.transform, extracted)))).astype(np.float32)
    left, lengths, _ = randomized_svd(
        TfidfTransformer().fit_transform(matrix), _LATENT_DIMENSIONS, n_iter=2, random_state=0
    )
    return centred(left * lengths)


def centred(vectors: np.ndarray) -> Float32s:
    """Subtract the mean, so that unrelated texts have a cosine near 0. A row of zeros stays as it is."""
    vectors = vectors.astype(np.float32)
    return unit_rows(vectors - vectors.mean(axis=0) * vectors.any(axis=1, keepdims=True))


def unit_rows(vectors: Float32s) -> Float32s:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-9))
