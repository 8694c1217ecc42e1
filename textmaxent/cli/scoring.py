"""The options of `train` that score a model, and what they run."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.cli.options import Report
from textmaxent.cli.progress import watching_steps
from textmaxent.cli.scoreboard import warn_of_unseen_labels
from textmaxent.cli.terminal import note

if TYPE_CHECKING:
    from textmaxent.analysis.report import Page
    from textmaxent.data.reading import ExampleReader
    from textmaxent.model.model import Model
    from textmaxent.training.preparing import Prepared


@dataclass(frozen=True)
class ScoringOptions:
    test: Annotated[str | None, Option(metavar="DATA", help="Evaluate on this data afterwards.")] = None
    folds: Annotated[
        int | None, Option(metavar="K", help="Score by K-fold cross-validation; -o is then optional.")
    ] = None
    learning_curve: Annotated[
        bool, Option("--learning-curve", help="Show whether more labels would help; -o is then optional.")
    ] = False
    report: Report = None

    @property
    def refitting(self) -> str | None:
        """The option, if any, that trains models only to score them."""
        return "--folds" if self.folds is not None else "--learning-curve" if self.learning_curve else None

    def check(self, *, dry_run: bool) -> None:
        if self.report is not None and dry_run:
            raise TextmaxentError("--dry-run trains no model, so it writes no --report.")
        if self.report is not None and self.folds is None and self.test is None:
            raise TextmaxentError("--report needs answers to report on. Add --folds K or --test DATA.")

    def cross_validate(
        self, prepared: "Prepared", name: str, examples: Examples, dev: Examples | None
    ) -> dict[str, Any]:
        from textmaxent.analysis.folds import cross_validate

        assert self.folds is not None
        page = self._page(f"{Path(name).name} in {self.folds} folds")
        with watching_steps() as observe:
            scores = cross_validate(
                prepared.extractor, prepared.settings, examples, self.folds, dev, observe, page=page
            )
        if page is not None:
            note(f"Wrote {self.report}, from the folds' answers.")
        return scores

    def curve(self, prepared: "Prepared", examples: Examples, dev: Examples | None) -> dict[str, Any]:
        from textmaxent.analysis.learning_curve import learning_curve

        folds = self.folds if dev is None else None
        with watching_steps() as observe:
            return learning_curve(prepared.extractor, prepared.settings, examples, dev, folds, observe)

    def evaluate(
        self, model: "Model", name: str, reader: "ExampleReader", examples: Examples
    ) -> dict[str, Any]:
        from textmaxent.analysis.evaluation import evaluate

        page = self._page(f"{name} on {Path(self.test or '').name}") if self.folds is None else None
        scores = evaluate(model, examples, origin=reader.origin, page=page)
        if page is not None:
            note(f"Wrote {self.report}.")
        warn_of_unseen_labels(scores)
        return scores | {"unlabelled": reader.unlabelled}

    def _page(self, title: str) -> "Page | None":
        from textmaxent.analysis.report import Page

        return None if self.report is None else Page(self.report, title)
