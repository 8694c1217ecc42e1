import subprocess

import numpy as np
import pytest

from tests.streaming.helpers import TEXTS, dense, trained
from tests.support import COMMAND, demo, refusal, run_json
from textmaxent import TextClassifier, TextmaxentError, TextmaxentWarning

CLASSIC = {"template": "words", "solver": "iis-classic", "tol": 0, "max_iter": 8}


class Crash(Exception):
    pass


def test_training_that_is_killed_resumes(tmp_path):
    options = [TEXTS, "-o", tmp_path / "m.tmx", "-t", "words", "--no-calibrate", "--memory-limit", "99GB"]
    saving = ["--tol", 0, "--checkpoint", tmp_path / "run", "--checkpoint-every", 0]
    command = list(map(str, [*COMMAND, "train", *options, *saving, "--max-iter", 10**6]))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        reached = any("iteration 10," in line for line in process.stderr)
        process.kill()
    assert reached and not (tmp_path / "m.tmx").exists()

    so_far = run_json("train", *options, *saving, "--resume", "--max-iter", 1)["iterations"]
    assert so_far >= 10
    resumed = run_json("train", *options, *saving, "--resume", "--max-iter", so_far + 20)
    assert resumed["iterations"] == so_far + 20
    assert resumed["objective"] == pytest.approx(
        run_json("train", *options, "--tol", 1e-6)["objective"], rel=1e-4
    )


@pytest.mark.parametrize("stage", ["training on a part", "training"])
def test_a_resumed_run_repeats_no_iteration_and_gives_the_same_model(tmp_path, stage):
    seen = []

    def observe(now, progress):
        if progress:
            seen.append((now, progress.iteration))
            if seen[-1] == (stage, 5):
                raise Crash

    with pytest.raises(Crash):
        trained(TEXTS, checkpoint=tmp_path, observe=observe, **CLASSIC)
    resumed = trained(TEXTS, checkpoint=tmp_path, resume=True, observe=observe, **CLASSIC)
    assert seen == [(name, number) for name in ("training on a part", "training") for number in range(1, 9)]
    whole = trained(TEXTS, **CLASSIC)
    np.testing.assert_array_equal(dense(resumed), dense(whole))
    assert (resumed.record, resumed.decision) == (whole.record, whole.decision)


def test_a_finished_run_is_replayed_with_its_choices(tmp_path, monkeypatch):
    texts, labels = demo("train")
    lists = [
        [label, "long"] if len(text) > 60 else [label] for text, label in zip(texts, labels, strict=True)
    ]
    estimator = TextClassifier("words", variance="auto", max_features=2000)
    with pytest.warns(TextmaxentWarning, match="no checkpoint"):
        first = estimator.fit(texts, lists, checkpoint=tmp_path, resume=True)._model
    monkeypatch.delattr("textmaxent.training.training_set.solve")
    again = estimator.fit(texts, lists, checkpoint=tmp_path, resume=True)._model
    np.testing.assert_array_equal(dense(again), dense(first))
    assert again.record == first.record


def test_another_run_s_checkpoint_is_refused(tmp_path):
    texts, labels = demo("train")
    TextClassifier("words", calibrate=False).fit(texts, labels, checkpoint=tmp_path)

    def refused(message, template="words", X=texts, y=labels, weights=None, resume=True, **settings):
        with pytest.raises(TextmaxentError, match=message):
            estimator = TextClassifier(template, calibrate=False, **settings)
            estimator.fit(X, y, weights, checkpoint=tmp_path, resume=resume)

    refused("holds a checkpoint", resume=False)
    refused(r"other settings \(variance\)", variance=3.0)
    refused(r"other settings \(template", template="text")
    refused("other data", X=texts[1:], y=labels[1:])
    refused("other data", y=labels[::-1])
    refused("other data", weights=[2] + [1] * 399)
    refused("no checkpoints", solver="dual")
    (file,) = tmp_path.glob("fit-*")
    for content in (file.read_bytes()[:-9], b"\x80\x04pickle"):
        file.write_bytes(content)
        refused("damaged")


def test_an_unusable_checkpoint_is_refused_before_training(tmp_path):
    options = ("train", TEXTS, "-o", tmp_path / "m.tmx", "--checkpoint")
    assert "Cannot make the checkpoint folder" in refusal(*options, TEXTS)
    with pytest.raises(TextmaxentError, match="path of a folder, not True"):
        TextClassifier().fit(TEXTS, checkpoint=True)
    assert "patience" in refusal(*options, tmp_path / "run", "--dev", TEXTS, "--patience", 2)


@pytest.mark.filterwarnings("ignore:.*max_iter")
def test_a_small_model_can_be_resumed_with_more_iterations(tmp_path):
    TextClassifier("words", max_features=200, max_iter=2).fit(TEXTS, checkpoint=tmp_path)
    assert TextClassifier("words", max_features=200).fit(TEXTS, checkpoint=tmp_path, resume=True).converged_
