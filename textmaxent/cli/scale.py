"""The options of `train` for large corpora and long runs, and the dry run's report."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from textmaxent.analysis.summary import setup_rows
from textmaxent.base.errors import TextmaxentError, warn
from textmaxent.base.machine import readable_size
from textmaxent.cli.cluster import ClusterOptions
from textmaxent.cli.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from textmaxent.training.run import Job, Scale

_SIZES = {
    "model_bytes": "model file",
    "memory_bytes": "memory",
    "least_memory_limit": "least --memory-limit",
    "worker_memory_bytes": "memory of each worker",
    "disk_bytes": "temporary disk, at most",
    "bytes_per_pass": "sent in each pass",
}


@dataclass(frozen=True)
class ScaleOptions:
    memory_limit: Annotated[
        str | None,
        Option(metavar="SIZE", help="Stream DATA, and keep each process within this much, such as 2GB."),
    ] = None
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only forecast the predicates, the memory and the model's size.")
    ] = False
    checkpoint: Annotated[
        Path | None, Option(metavar="FOLDER", help="Save the weights here as training goes.", readable=False)
    ] = None
    checkpoint_every: Annotated[
        float | None, Option(metavar="SECONDS", help="The time between checkpoints. Default: 60.")
    ] = None
    resume: Annotated[bool, Option("--resume", help="Go on from --checkpoint.")] = False

    def check(self, cluster: ClusterOptions, refitting: str | None) -> None:
        """`refitting` is the option, if any, that trains several models."""
        if refitting and (cluster.is_used or self != ScaleOptions()):
            raise TextmaxentError(
                f"{refitting} trains in memory, so it does not go with --memory-limit, --workers, "
                "--scheduler, --checkpoint or --dry-run."
            )
        if self.dry_run and cluster.scheduler is not None:
            raise TextmaxentError("--dry-run joins no cluster. Give its size with --workers N instead.")
        if self.checkpoint is None and (self.resume or self.checkpoint_every is not None):
            flag = "--resume" if self.resume else "--checkpoint-every"
            raise TextmaxentError(f"{flag} needs --checkpoint FOLDER.")
        if not 0 <= (self.checkpoint_every or 0) < math.inf:
            raise TextmaxentError(
                f"--checkpoint-every should be 0 or more seconds, not {self.checkpoint_every:g}."
            )

    def scale(self, cluster: ClusterOptions, stack: ExitStack) -> "Scale":
        """Return these options for `train_model`. A cluster that it starts will close with the `stack`."""
        from textmaxent.training.run import Scale

        connect = (lambda: stack.enter_context(cluster.client())) if cluster.is_used else None
        return Scale(self.memory_limit, connect, self.checkpoint, self.resume, self.checkpoint_every)


def print_forecast(
    setup: dict[str, Any], job: "Job", scale: ScaleOptions, cluster: ClusterOptions, *, as_json: bool
) -> None:
    from textmaxent.training.streaming.budget import parse_size
    from textmaxent.training.streaming.forecast import forecast

    found = forecast(
        job.extractor,
        job.settings,
        job.batches,
        memory_limit=None if scale.memory_limit is None else parse_size(scale.memory_limit),
        workers=cluster.workers,
        has_dev="dev" in job.others,
    )
    if found["shortfall"]:
        warn(found["shortfall"])
    if as_json:
        print_json(setup | found)
        return
    say(
        f"A forecast from {found['sampled_examples']:,} of {found['examples']:,} examples. Nothing was saved."
    )
    say()
    print_table(("template", "predicates"), found["predicates_per_template"].items())
    say()
    counts = [(name, found[name]) for name in ("tokens", "events", "labels", "predicates", "firings")]
    sizes = [(title, readable_size(found[key])) for key, title in _SIZES.items() if found[key] is not None]
    print_table((), setup_rows(setup) + counts + sizes)
