"""Ctrl-C at chosen moments, sent from inside the functions that are then running."""

import json
import signal
from contextlib import contextmanager

import pytest

from tests.support import demo, run, run_json
from textmaxent import TextClassifier, load
from textmaxent.base.examples import Examples
from textmaxent.cli.cluster import ClusterOptions
from textmaxent.cli.progress import _Watch
from textmaxent.model import container, storage
from textmaxent.training.held_out import held_out_part

TRAIN = ["train", "demo", "-t", "words"]


def ctrl_c(times=1):
    for _ in range(times):
        signal.raise_signal(signal.SIGINT)


def interrupt_before(monkeypatch, module, name, times=1):
    function = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: (ctrl_c(times), function(*given))[1])


def interrupt_at(monkeypatch, wanted_stage, iteration):
    """With no iteration, as that stage starts."""
    observe = _Watch.__call__

    def hooked(self, stage, progress):
        if (stage, progress and progress.iteration) == (wanted_stage, iteration):
            ctrl_c()
        return observe(self, stage, progress)

    monkeypatch.setattr(_Watch, "__call__", hooked)


@pytest.fixture
def output(tmp_path):
    (tmp_path / "m.tmx").write_bytes(b"older")
    return tmp_path / "m.tmx"


@pytest.mark.parametrize("moment", ["last iteration", "saving"])
@pytest.mark.parametrize(
    "command",
    [
        TRAIN,
        [*TRAIN, "--max-iter", "2"],
        [*TRAIN, "--memory-limit", "8GB"],
        [*TRAIN, "--folds", "2", "--test", "demo"],
        ["update", "MODEL", "demo"],
    ],
    ids=" ".join,
)
def test_a_finished_model_is_saved_under_its_own_name(command, moment, output, classifier_path, monkeypatch):
    command = [classifier_path if word == "MODEL" else word for word in command]
    whole = output.with_name("whole.tmx")
    summary = run_json(*command, "-o", whole)
    if moment == "saving":
        interrupt_before(monkeypatch, container, "open_atomic")
    else:
        interrupt_at(monkeypatch, "updating" if "update" in command else "training", summary["iterations"])
    result = run(*command, "-o", output, "--json", code=130)
    assert output.read_bytes() == whole.read_bytes()
    assert len(list(output.parent.iterdir())) == 2
    if "--folds" in command:
        assert json.loads(result.stdout)["cross_validation"] == summary["cross_validation"]


@pytest.mark.parametrize("solver", ["iis", "lbfgs"])
def test_between_the_two_fits_the_first_ones_work_is_kept_but_replaces_nothing(output, monkeypatch, solver):
    examples = Examples({"text": demo("train")[0]}, demo("train")[1])
    kept, _ = examples.parted(~held_out_part(examples, 5))
    first = TextClassifier("words", solver=solver, calibrate=False).fit(kept.inputs["text"], kept.labels)
    interrupt_at(monkeypatch, "training", None)
    run(*TRAIN, "--solver", solver, "-o", output, code=130)
    assert output.read_bytes() == b"older"
    partial = load(output.with_name("m.interrupted.tmx"))
    assert partial.stop_reason_ == "interrupted"
    assert partial.score("demo") >= first.score("demo") - 0.02


def test_a_second_ctrl_c_stops_at_once(output, monkeypatch):
    interrupt_before(monkeypatch, storage, "save_model", times=2)
    run(*TRAIN, "-o", output, code=130)
    assert [path.read_bytes() for path in output.parent.iterdir()] == [b"older"]


@pytest.mark.parametrize("times", [1, 2])
def test_the_model_is_safe_before_a_cluster_closes(output, monkeypatch, times):
    closed = []

    @contextmanager
    def client(_):
        yield None
        ctrl_c(times)
        closed.append(True)

    monkeypatch.setattr(ClusterOptions, "client", client)
    run(*TRAIN, "--workers", "1", "-o", output, code=130)
    assert load(output).converged_
    assert bool(closed) == (times == 1)
