"""The fitted model. A prediction takes these steps:

    Examples ─ tables → TokenTable ─ extract → keys ─ evidence → Evidence ─ Decision.scores → scores

`Model.scores` does the last three, and `decision.py` states the equation of the whole score. `classifying.py`
turns scores into probabilities and labels. A tagger's scores depend on the labels before each token, so
`tagging.py` takes `Model.sums` of the other predicates, and searches over the labels.

N is the number of events (texts, or a tagger's tokens), F that of predicates, and L that of labels.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.errors import warn
from textmaxent.base.examples import Examples, Schema
from textmaxent.base.forking import cached_property
from textmaxent.base.keys import Index, Keys, is_bias
from textmaxent.features.extraction import NO_LABELS, FeatureKeys
from textmaxent.features.extractor import FeatureExtractor, TableMaker
from textmaxent.features.rules import Plan
from textmaxent.features.table import TokenTable
from textmaxent.model.decision import Decision
from textmaxent.model.evidence import Evidence, SeenPairs, count_predicates, excerpt_presences
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.record import TrainingRecord
from textmaxent.model.weights import NO_ROWS, DenseRows, SparseWeights, add_rows
from textmaxent.sequence.spans import Scheme
from textmaxent.text.pieces import COLUMNS
from textmaxent.text.tokeniser import describe_spacy

if TYPE_CHECKING:
    from scipy.sparse import csr_array


SEGMENTER, EXPANDER, LEMMATISER = "segmenter", "expander", "lemmatiser"
HELPER_INPUTS = {
    SEGMENTER: ("tag", ("tokens", *COLUMNS)),
    EXPANDER: ("tag", ("tokens",)),
    LEMMATISER: ("classify", ("word", "tag", "details")),
}
"""The task of each of a tagger's helpers, and the columns that it is given."""


@dataclass(frozen=True, eq=False)
class Model:
    """A classifier or a tagger. It never changes once it is made, so any number of threads can use it."""

    extractor: FeatureExtractor
    labels: tuple[Label, ...]
    multi_label: bool
    scheme: Scheme | None
    """For a span tagger, the scheme (such as BIO) that its sequences of tags must follow."""
    weights: SparseWeights
    """F × L. In a multi-label model each column gives one label's log odds."""
    variances: NDArray[np.float32]
    """F: each predicate's prior variance. All are 1 if there was no prior."""
    decision: Decision = field(default_factory=Decision)
    record: TrainingRecord = field(default_factory=TrainingRecord)
    packed_names: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8))
    """The predicates' names in UTF-8, with a NUL after each."""
    word_tags: NDArray[np.uint8] = field(default_factory=lambda: np.empty((0, 0), np.uint8))
    """The tag dictionary, if there is one: for each training word, a bit for each label that it had."""
    pair_counts: SparseWeights = NO_ROWS
    """F × L, in a single-label classifier: how many training events had each predicate and label."""
    is_private: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, np.bool_))
    """For each predicate, whether it occurred in only one training text. Its name is then not saved."""
    helpers: Mapping[str, "Model"] = field(default_factory=dict)
    """A tagger's segmenter, expander and lemmatiser, by those names. See `treebank.py`."""

    @property
    def schema(self) -> Schema:
        return self.extractor.schema

    @property
    def plan(self) -> Plan:
        return self.extractor.plan

    @property
    def measures_familiarity(self) -> bool:
        """Whether `Evidence.familiar` is counted. It needs calibration, length scaling and pair counts."""
        is_scaled = self.decision.reference_mass is not None
        return bool(self.record.settings.calibrate and is_scaled and self.has_counts)

    @property
    def has_counts(self) -> bool:
        return len(self.pair_counts.values) > 0

    def warn_if_spacy_changed(self) -> None:
        """Warn, once, if spaCy's tokeniser or pipeline is not the one that the model was trained with."""
        if vars(self).get("_has_checked_spacy"):
            return
        vars(self)["_has_checked_spacy"] = True  # The dataclass is frozen.
        then = self.record.versions
        now = describe_spacy(self.extractor.table_maker.tokeniser.nlp, bool(self.plan.template.pipeline))
        for part in ("pipeline", "tokeniser"):
            if then.get(part, now[part]) != now[part]:
                warn(
                    f"spaCy's {part} has changed since this model was trained: it was {then[part]} in spaCy "
                    f"{then.get('spacy')}, and is {now[part]} in spaCy {now['spacy']}. Predictions may "
                    "differ; train the model again to be sure of them."
                )

    @property
    def table_maker(self) -> TableMaker:
        self.warn_if_spacy_changed()
        return self.extractor.table_maker

    @cached_property
    def label_array(self) -> NDArray[Any]:
        return np.array(self.labels)

    @cached_property
    def _dense_rows(self) -> DenseRows:
        return DenseRows.of(self.weights, len(self.labels))

    @cached_property
    def _seen_pairs(self) -> SeenPairs:
        return SeenPairs.of(self.pair_counts if self.measures_familiarity else NO_ROWS, len(self.labels))

    @cached_property
    def _bias_mass(self) -> float:
        return float(self.variances[is_bias(self.extractor.vocabulary.keys)].sum())

    def __getstate__(self) -> dict[str, object]:
        """Pickle the fields, and not the cached properties."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def tables(self, examples: Examples, n_scores: int = 0) -> Iterator[TokenTable]:
        """Tokenise the examples, and yield a table for each batch.

        `n_scores` is how many numbers the caller will hold for each example. More make the batches smaller.
        """
        maker = self.table_maker
        return map(maker.table, maker.batches(examples, shared=True, n_scores=n_scores))

    def extract(self, table: TokenTable, history: Keys = NO_LABELS) -> FeatureKeys:
        """Return the keys of each event's predicates. For a tagger, `history` is each token's label hash."""
        self.extractor.check(table)
        count = self.decision.most_predicates is not None
        return self.extractor.extract(table, history, count=count)

    def look_up(self, extracted: FeatureKeys) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Return each key's predicate, or −1 if it is unknown, and its presence (see `evidence.py`).

        The presences are empty if all are 1, as they are unless a text is long enough to be cut.
        """
        predicates = self.extractor.vocabulary.find(extracted.keys)
        if self.decision.most_predicates is None or len(predicates) <= self.decision.most_predicates:
            return predicates, np.empty(0, np.float32)
        return predicates, excerpt_presences(self.plan, extracted, predicates, self.decision.most_predicates)

    def sums(self, extracted: FeatureKeys, start: Floats | None = None) -> Floats:
        """Return each event's summed weights, N × L. If `start` is given they are added to it, in place."""
        sums = np.zeros((len(extracted.indptr) - 1, len(self.labels))) if start is None else start
        predicates, presences = self.look_up(extracted)
        add_rows(extracted.indptr, predicates, presences, *self.weights, *self._dense_rows, sums)
        return sums

    def evidence(self, extracted: FeatureKeys) -> Evidence:
        """Return each event's summed weights, with the counts that `Decision` needs to correct them."""
        predicates, presences = self.look_up(extracted)
        n_events, fired = len(extracted.indptr) - 1, (extracted.indptr, predicates, presences)
        sums, totals = np.zeros((n_events, len(self.labels))), np.zeros((4, n_events))
        add_rows(*fired, *self.weights, *self._dense_rows, sums)
        masses, n_fired, n_known, n_familiar = totals
        if self.decision.reference_mass is None:
            return Evidence(sums, masses, masses, n_fired, n_known, n_familiar)
        count_predicates(*fired, self.variances, *self._seen_pairs, sums, totals)
        return Evidence(sums, masses, masses - self._bias_mass, n_fired, n_known, n_familiar)

    def scores(self, table: TokenTable, history: Keys = NO_LABELS) -> Floats:
        """Return each event's scores, N × L."""
        return self.decision.scores(self.evidence(self.extract(table, history)))

    def names(self) -> list[str]:
        """Return the predicates' names. A name is empty if it has no weight, or was private when saved."""
        return self.packed_names.tobytes().decode(errors="replace").split("\0")[:-1]

    def public_names(self) -> NDArray[np.uint8]:
        """Return `packed_names` with the private names left empty."""
        is_end = self.packed_names == 0
        sizes = np.diff(np.flatnonzero(is_end), prepend=-1)
        return self.packed_names[is_end | ~np.repeat(self.is_private, sizes)]

    def weights_over(self, vocabulary: Index, labels: tuple[Label, ...]) -> "csr_array":
        """Return the weights for another vocabulary and other labels, with 0 where this model has none."""
        from textmaxent.base.sparse import sparse_rows

        # A predicate or label that the model lacks has the index −1, which picks an empty last row or column.
        indptr, own_labels, values = self.weights
        padded = sparse_rows(np.append(indptr, indptr[-1]), own_labels, values, len(self.labels) + 1)
        found = padded[self.extractor.vocabulary.find(vocabulary.keys)]
        if labels == self.labels:
            return sparse_rows(found.indptr, found.indices, found.data, len(labels))
        return found[:, label_numbers(self.labels, labels)].sorted_indices()

    def with_decision(self, **changes: object) -> "Model":
        """Return a copy with these fields of the decision changed."""
        return replace(self, decision=self.decision.model_copy(update=changes))

    def with_record(self, **changes: object) -> "Model":
        """Return a copy with these fields of the record changed."""
        return replace(self, record=self.record.model_copy(update=changes))
