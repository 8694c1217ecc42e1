"""The fitted model: everything between raw text and a label."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import warn
from textmaxent.base.examples import Examples, Layout
from textmaxent.base.forking import cached_property
from textmaxent.base.keys import Floats, Index, Keys, is_bias
from textmaxent.features.extraction import NO_LABELS, FeatureKeys
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import Plan
from textmaxent.features.table import TableMaker, TokenTable
from textmaxent.model.decision import Decision, Evidence
from textmaxent.model.excerpts import excerpt_chances
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.record import TrainingRecord
from textmaxent.model.weights import NO_ROWS, DenseRows, SeenPairs, SparseWeights, add_rows, score_events
from textmaxent.sequence.spans import Scheme
from textmaxent.text.tokeniser import describe_spacy

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_NO_FLOATS = np.empty(0, np.float32)


@dataclass(frozen=True, eq=False)
class Model:
    """Never changed once made, so any number of threads can use it."""

    extractor: FeatureExtractor
    labels: tuple[Label, ...]
    multi_label: bool
    scheme: Scheme | None
    """For a tagger of spans, the rules that its output keeps."""
    weights: SparseWeights
    """For a multi-label model, the weights of each label's log odds."""
    variances: NDArray[np.float32]
    """One a predicate; all 1 with no prior."""
    decision: Decision = field(default_factory=Decision)
    record: TrainingRecord = field(default_factory=TrainingRecord)
    packed_names: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8))
    """Each predicate's values as UTF-8, with a NUL after each."""
    word_tags: NDArray[np.uint8] = field(default_factory=lambda: np.empty((0, 0), np.uint8))
    """With a tag dictionary, for each training word, one bit for each label it was seen with."""
    pair_counts: SparseWeights = NO_ROWS
    """For a classifier of single labels, how many training events had each predicate and label.

    A count is NaN if the model's file said only that the pair was seen.
    """
    is_private: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, np.bool_))
    """For each predicate, whether only one training text holds it. Its name is then not saved."""

    @property
    def layout(self) -> Layout:
        return self.extractor.layout

    @property
    def plan(self) -> Plan:
        return self.extractor.plan

    @property
    def measures_familiarity(self) -> bool:
        is_scaled = self.decision.reference_mass is not None
        return bool(self.record.settings.calibrate and is_scaled and len(self.pair_counts.values))

    @property
    def has_counts(self) -> bool:
        return len(self.pair_counts.values) > 0 and not np.isnan(self.pair_counts.values).any()

    @cached_property
    def table_maker(self) -> TableMaker:
        maker = self.extractor.tables
        then, now = (
            self.record.versions,
            describe_spacy(maker.tokeniser.nlp, bool(self.plan.template.pipeline)),
        )
        for part in ("pipeline", "tokeniser"):
            if then.get(part, now[part]) != now[part]:
                warn(
                    f"spaCy's {part} has changed since this model was trained: it was {then[part]} in spaCy "
                    f"{then.get('spacy')}, and is {now[part]} in spaCy {now['spacy']}. Predictions may "
                    "differ; train the model again to be sure of them."
                )
        return maker

    @cached_property
    def _dense_rows(self) -> DenseRows:
        return DenseRows.of(self.weights, len(self.labels))

    @cached_property
    def _seen_pairs(self) -> SeenPairs:
        return SeenPairs.of(self.pair_counts if self.measures_familiarity else NO_ROWS, len(self.labels))

    @cached_property
    def _bias_mass(self) -> float:
        return float(self.variances[is_bias(self.extractor.vocabulary.keys)].sum())

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def tables(self, examples: Examples) -> Iterator[TokenTable]:
        for batch in self.table_maker.batches(examples, shared=True):
            yield self.table_maker.table(batch)

    def extract(self, table: TokenTable, history: Keys = NO_LABELS) -> FeatureKeys:
        """A tagger gives the hash of each token's label as the `history`."""
        self.extractor.check(table)
        count = self.decision.most_predicates is not None
        return self.extractor.extract(table, history, count=count)

    def look_up(self, extracted: FeatureKeys) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Each key's predicate and, if any text is so long that it is scored by excerpts, its chance."""
        predicates, most = self.extractor.vocabulary.find(extracted.keys), self.decision.most_predicates
        if most is None or not len(
            long := np.flatnonzero(extracted.indptr[1:] - extracted.indptr[:-1] > most)
        ):
            return predicates, _NO_FLOATS
        return predicates, excerpt_chances(self.plan, extracted, predicates >= 0, long, most)

    def sums(self, extracted: FeatureKeys, start: Floats | None = None) -> Floats:
        """N × L: the weights of each event's predicates, added to `start` in place."""
        sums = np.zeros((len(extracted.indptr) - 1, len(self.labels))) if start is None else start
        predicates, chances = self.look_up(extracted)
        add_rows(extracted.indptr, predicates, chances, *self.weights, *self._dense_rows, sums)
        return sums

    def evidence(self, extracted: FeatureKeys) -> Evidence:
        variances = _NO_FLOATS if self.decision.reference_mass is None else self.variances
        sums, (masses, *counts) = score_events(
            extracted.indptr,
            *self.look_up(extracted),
            self.weights,
            self._dense_rows,
            variances,
            self._seen_pairs,
        )
        return Evidence(sums, masses, masses - self._bias_mass if len(variances) else masses, *counts)

    def scores(self, table: TokenTable, history: Keys = NO_LABELS) -> Floats:
        """N × L."""
        return self.decision.scores(self.evidence(self.extract(table, history)))

    def names(self) -> list[str]:
        """Each predicate's values. One with no weight has no name, nor has a private one that was loaded."""
        return self.packed_names.tobytes().decode(errors="replace").split("\0")[:-1]

    def public_names(self) -> NDArray[np.uint8]:
        """`packed_names`, with the private ones left empty."""
        is_end = self.packed_names == 0
        sizes = np.diff(np.flatnonzero(is_end), prepend=-1)
        return self.packed_names[is_end | ~np.repeat(self.is_private, sizes)]

    def weights_over(self, vocabulary: Index, labels: tuple[Label, ...]) -> "csr_array":
        """A copy of the weights, over other predicates and labels."""
        from textmaxent.solvers.pairs import sparse_rows

        # What the model lacks has the number −1, which finds an empty last row or column.
        indptr, own_labels, values = self.weights
        padded = sparse_rows(np.append(indptr, indptr[-1]), own_labels, values, len(self.labels) + 1)
        found = padded[self.extractor.vocabulary.find(vocabulary.keys)]
        if labels == self.labels:
            return sparse_rows(found.indptr, found.indices, found.data, len(labels))
        return found[:, label_numbers(self.labels, labels)].sorted_indices()

    def deciding(self, **changes: Any) -> "Model":
        return replace(self, decision=self.decision.model_copy(update=changes))

    def recording(self, **changes: Any) -> "Model":
        return replace(self, record=self.record.model_copy(update=changes))
