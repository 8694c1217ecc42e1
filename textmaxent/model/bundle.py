"""The fitted model: everything between raw text and a label."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import warn
from textmaxent.base.examples import Examples, Layout
from textmaxent.base.keys import Keys
from textmaxent.decoding.scores import DenseRows, Floats, SparseWeights, score_events
from textmaxent.features.extractor import Extractor
from textmaxent.features.firing import NO_LABELS, Firings
from textmaxent.maxent.priors import length_scales
from textmaxent.model.calibration import flattening_factors
from textmaxent.model.decision import Decision
from textmaxent.model.inventory import Inventory
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.record import Record
from textmaxent.templates.plan import Plan
from textmaxent.text.languages import describe_spacy
from textmaxent.text.table import TableMaker, TokenTable

_NO_VARIANCES = np.empty(0, np.float32)


@dataclass(frozen=True, eq=False)
class Model:
    """Never changed once made, so any number of threads can use it."""

    extractor: Extractor
    inventory: Inventory
    weights: SparseWeights
    """For a multi-label model, the weights of each label's log odds."""
    variances: NDArray[np.float32]
    """One a predicate; all 1 with no prior."""
    decision: Decision = field(default_factory=Decision)
    record: Record = field(default_factory=Record)
    packed_names: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8))
    """Each predicate's values as UTF-8, with a NUL after each."""
    word_tags: NDArray[np.uint8] = field(default_factory=lambda: np.empty((0, 0), np.uint8))
    """With a tag dictionary, for each word of the vocabulary, one bit for each label it was seen with."""

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.inventory.labels

    @property
    def layout(self) -> Layout:
        return self.extractor.layout

    @property
    def plan(self) -> Plan:
        return self.extractor.plan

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

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def tables(self, examples: Examples) -> Iterator[TokenTable]:
        return map(self.table_maker.table, self.table_maker.batches(examples, shared=True))

    def sums(self, firings: Firings) -> tuple[Floats, Floats]:
        """Each event's summed weights, N × L, and the factor that makes scores of them."""
        reference = self.decision.reference_mass
        variances = _NO_VARIANCES if reference is None else self.variances
        sums, masses = score_events(
            firings.indptr, firings.keys, self.inventory.index, self.weights, self._dense_rows, variances
        )
        scales = np.ones(len(sums)) if reference is None else length_scales(masses, reference)
        if self.decision.flattening:
            spread, flattening = self.decision.typical_spread, self.decision.flattening
            scales *= flattening_factors(sums * scales[:, None], spread, flattening)
        return sums, scales / self.decision.temperature

    def scores(self, table: TokenTable, history: Keys = NO_LABELS) -> Floats:
        """N × L. A tagger gives the hash of each token's label as the `history`."""
        scores, factors = self.sums(self.extractor.fire(table, self.inventory.vocabulary, history))
        scores *= factors[:, None]
        return scores + self.decision.offset if self.decision.offset else scores

    def names(self) -> list[str]:
        """Each predicate's values. One that has no weight left has no name."""
        return self.packed_names.tobytes().decode(errors="replace").split("\0")[:-1]

    def weights_over(self, other: Inventory) -> NDArray[np.float32]:
        """The weights as a dense matrix over another inventory's predicates and labels."""
        dense = self.weights.dense(self.inventory.index.find(other.index.keys), len(self.labels))
        if other.labels == self.labels:
            return dense
        columns = label_numbers(self.labels, other.labels)
        return np.ascontiguousarray(np.where(columns >= 0, dense[:, columns], np.float32(0)))

    def deciding(self, **changes: Any) -> "Model":
        return replace(self, decision=self.decision.model_copy(update=changes))

    def recording(self, **changes: Any) -> "Model":
        return replace(self, record=self.record.model_copy(update=changes))
