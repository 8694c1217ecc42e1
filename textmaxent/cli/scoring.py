"""The options of `train` that score a model, and what they run."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.cli.options import Metric, Report
from textmaxent.cli.progress import watching_steps
from textmaxent.cli.scoreboard import warn_of_unseen_labels
from textmaxent.cli.terminal import note

if TYPE_CHECKING:
    from textmaxent.analysis.explaining.report import Page
    from textmaxent.model.model import Model
    from textmaxent.training.run import Job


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
    metric: Metric = None

    @property
    def refitting(self) -> str | None:
        """The option, if any, that trains models only to score them."""
        return "--folds" if self.folds is not None else "--learning-curve" if self.learning_curve else None

    def check(self, *, dry_run: bool) -> None:
        if self.metric is not None and (dry_run or not (self.refitting or self.test)):
            raise TextmaxentError(
                "--metric needs scores to judge. Add --folds K, --learning-curve or --test DATA."
            )
        if self.report is not None and dry_run:
            raise TextmaxentError("--dry-run trains no model, so it writes no --report.")
        if self.report is not None and self.folds is None and self.test is None:
            raise TextmaxentError("--report needs answers to report on. Add --folds K or --test DATA.")

    def check_metric(self, job: "Job") -> None:
        """Refuse an unknown metric now, and not after training. A stream's labels are not known yet."""
        if self.metric is not None and not job.reader.source.streamed:
            from textmaxent.analysis.metrics.primary import metric_for_data

            metric_for_data(self.metric, job.extractor, job.splits.train)

    def cross_validate(self, job: "Job", data: str) -> dict[str, Any]:
        """Return what --folds adds to the summary."""
        if self.folds is None:
            return {}
        from textmaxent.analysis.evaluation import cross_validate

        examples, dev = job.splits.train, job.splits.dev
        page = self._page(f"{Path(data).name} in {self.folds} folds")
        with watching_steps() as observe:
            scores = cross_validate(
                job.extractor,
                job.settings,
                examples,
                self.folds,
                dev,
                observe,
                page=page,
                metric=self.metric,
                extras=job.extras,
            )
        if page is not None:
            note(f"Wrote {self.report}, from the folds' answers.")
        return {"cross_validation": scores}

    def curve(self, job: "Job") -> dict[str, Any]:
        """Return what --learning-curve adds to the summary."""
        if not self.learning_curve:
            return {}
        from textmaxent.analysis.experiments.learning_curve import learning_curve

        examples, dev = job.splits.train, job.splits.dev
        folds = self.folds if dev is None else None
        with watching_steps() as observe:
            return {
                "learning_curve": learning_curve(
                    job.extractor, job.settings, examples, dev, folds, observe, metric=self.metric
                )
            }

    def evaluate(self, model: "Model", name: str, job: "Job") -> dict[str, Any]:
        """Return what --test adds to the summary."""
        if job.splits.test is None:
            return {}
        from textmaxent.analysis.evaluation import evaluate

        reader = job.splits.readers["test"]
        page = self._page(f"{name} on {Path(self.test or '').name}") if self.folds is None else None
        scores = evaluate(model, job.splits.test, origin=reader.origin, page=page, metric=self.metric)
        if page is not None:
            note(f"Wrote {self.report}.")
        warn_of_unseen_labels(scores)
        return {"test": scores | {"unlabelled": reader.unlabelled}}

    def _page(self, title: str) -> "Page | None":
        from textmaxent.analysis.explaining.report import Page

        return None if self.report is None else Page(self.report, title)
