import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from tests.streaming.helpers import SENTENCES, TEXTS, assert_same_model, dense, trained, updates
from tests.support import COMMAND, demo, refusal, run, run_json
from textmaxent import TextClassifier, TextmaxentError, TextmaxentWarning, load
from textmaxent.data.inputs import Input
from textmaxent.training.preparing import ModelSpec
from textmaxent.training.run import open_job
from textmaxent.training.streaming import dask_engine
from textmaxent.training.streaming.prediction import apply_on_cluster
from textmaxent.training.streaming.reference import DatasetReference
from textmaxent.training.streaming.tokens import read_share

EXACT = {"tol": 1e-6, "max_iter": 500, "prune": 0}


def in_files(folder, n_files):
    header, *rows = TEXTS.read_text(encoding="utf-8").splitlines(keepends=True)
    for number, part in enumerate(np.array_split(rows, n_files)):
        (folder / f"part-{number}.csv").write_text(header + "".join(part), encoding="utf-8")
    return sorted(folder.glob("part-*"))


def kill_a_worker(client):
    pid = min(client.run(os.getpid).items())[1]
    (worker,) = [child for child in psutil.Process().children() if child.pid == pid]
    worker.kill()


def test_the_cluster_listens_on_this_machine_only(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    listening = [one for process in processes for one in process.net_connections() if one.status == "LISTEN"]
    assert {one.laddr.ip for one in listening} == {"127.0.0.1"}


@pytest.mark.parametrize(("data", "prior"), [(TEXTS, "informed"), (TEXTS, "none"), (SENTENCES, "flat")])
def test_classic_iis_equals_the_local_run_update_for_update(client, data, prior):
    settings = {"solver": "iis-classic", "prior": prior, "calibrate": False, "tol": 0, "max_iter": 4}
    local = updates(data, **settings)
    assert len(local) == 4 and local[-1].any()
    np.testing.assert_allclose(updates(data, client=client, **settings), local, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("data", "settings"), [(TEXTS, {"template": "words"}), (SENTENCES, {"solver": "lbfgs"})]
)
def test_the_cluster_reaches_the_local_optimum(client, data, settings):
    assert_same_model(trained(data, client=client, **settings, **EXACT), trained(data, **settings, **EXACT))


@pytest.mark.parametrize(
    ("n_files", "sizes"), [(1, [134, 133, 133]), (2, [134, 133, 133]), (4, [200, 100, 100])]
)
def test_workers_take_their_own_files_or_else_a_share_of_each(tmp_path, n_files, sizes):
    in_files(tmp_path, n_files)
    job = open_job(Input(tmp_path), ModelSpec("words"))
    shares = [
        read_share(number, 3, DatasetReference.of(job.given), job.extractor, False, False, None)
        for number in range(3)
    ]
    assert [sum(batch.table.n_examples for batch in share) for share in shares] == sizes


@pytest.mark.parametrize("rows", ["", "no label,,1\n", "weightless,faulty,0\n", "it broke,faulty,1\n"])
def test_a_worker_s_files_need_not_be_enough_to_train_on(client, tmp_path, rows):
    header, *lines = TEXTS.read_text(encoding="utf-8").splitlines()
    (tmp_path / "part-0.csv").write_text(f"{header},w\n" + ",1\n".join([*lines, ""]), encoding="utf-8")
    (tmp_path / "part-1.csv").write_text(f"{header},w\n{rows}", encoding="utf-8")
    options = ("-o", tmp_path / "m.tmx", "-t", "words", "--weight-column", "w", "--variance", "auto")
    summary = run_json("train", tmp_path, *options, "--tol", 0.5, "--scheduler", client.scheduler.address)
    assert summary["examples"] == 400 + ("broke" in rows)


def test_the_whole_corpus_decides_whether_it_is_multi_label_and_large_enough_to_split(client, tmp_path):
    rows = [{"text": text, "label": label} for text, label in zip(*demo("train"), strict=True)]
    rows[0]["label"] = ["faulty", "billing"]
    for number in range(2):
        (tmp_path / f"part-{number}.jsonl").write_text("\n".join(map(json.dumps, rows[number:80:2])))
    model = trained(tmp_path, client=client, template="words", tol=0.5)
    assert model.multi_label
    assert model.record.examples == 80 and 5 <= model.record.held_out.examples <= 30


def test_a_streamed_dataset_has_a_part_for_each_file():
    import datasets

    texts, labels = demo("train")
    data = datasets.Dataset.from_dict({"text": texts, "label": labels}).to_iterable_dataset(num_shards=3)
    source = open_job(Input(data), ModelSpec()).reader.source
    assert len(source.parts) == 3
    assert [text for part in source.parts for rows in part() for text in rows.columns["text"]] == texts


def test_the_command_joins_a_scheduler_and_passes_on_what_workers_find(client, tmp_path):
    (tmp_path / "data").mkdir()
    last = in_files(tmp_path / "data", 4)[-1]
    last.write_text(last.read_text(encoding="utf-8") + "no label here,\n", encoding="utf-8")
    command = ("train", tmp_path / "data", "-o", tmp_path / "m.tmx", "--scheduler", client.scheduler.address)
    result = run(*command, "-t", "words", "--checkpoint", tmp_path / "run")
    assert "Left out 1 of" in result.stderr and "part-3.csv" in result.stderr
    assert load(tmp_path / "m.tmx")._model.record.examples == 400
    assert (
        "iteration" not in run(*command, "-t", "words", "--checkpoint", tmp_path / "run", "--resume").stderr
    )
    last.write_bytes(last.read_bytes() + b"caf\xe9,x\n")
    assert "part-3.csv, line 103" in refusal(*command)


def test_predictions_over_many_files_equal_local_ones(client, classifier_path, tagger_path, tmp_path):
    files, cluster = in_files(tmp_path, 7), ("--scheduler", client.scheduler.address)
    options = ("--format", "csv", "--top-k", 2)
    assert (
        run("predict", classifier_path, *files, *options, *cluster).stdout
        == run("predict", classifier_path, TEXTS, *options).stdout
    )
    command = ("tag", tagger_path, SENTENCES, SENTENCES, "--format", "conllu")
    assert run(*command, *cluster).stdout == run(*command).stdout
    files[1].write_text("text,id\nhello,1\n")
    assert "other columns" in run("predict", classifier_path, *files, *options, code=2).stderr


def test_a_killed_worker_changes_nothing(client, classifier):
    """Its partition is rebuilt, whether it read a file, was sent examples or only held a model."""
    from textmaxent.cli.predict import result_columns

    def observe(stage, progress):
        if progress and progress.iteration == 3:
            kill_a_worker(client)

    settings = {"template": "words", "calibrate": False, "tol": 0, "max_iter": 8}
    expected = trained(TEXTS, client=client, **settings)
    engine = dask_engine.DaskEngine(client)
    dealt = engine.deal(range(7)).map(lambda share: list(share[1]))
    assert list(dealt.ask(list)) == [[0, 2, 4, 6], [1, 3, 5]]
    examples = [classifier._read_unlabelled([text]) for text in demo("test")[0][:9]]
    answers = apply_on_cluster(
        client, classifier._model, result_columns, (((one, None, None), one) for one in examples)
    )
    first = next(answers)

    with pytest.warns(TextmaxentWarning, match="was lost"):
        survivor = trained(TEXTS, client=client, observe=observe, **settings)
        assert list(dealt.ask(list)) == [[0, 2, 4, 6], [1, 3, 5]]
        assert [first, *answers] == [
            (result_columns(classifier._model, one, None, None), one) for one in examples
        ]
    np.testing.assert_array_equal(dense(survivor), dense(expected))
    assert (survivor.record, survivor.names()) == (expected.record, expected.names())
    deadline = time.monotonic() + 60
    while len(client.nthreads()) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_generators_are_dealt_to_the_workers(client):
    texts, labels = demo("train")
    ours = TextClassifier("words", calibrate=False, **EXACT).fit(iter(texts), iter(labels), client=client)
    assert_same_model(
        ours._model, TextClassifier("words", calibrate=False, **EXACT).fit(texts, labels)._model
    )


def test_a_worker_may_have_no_examples(client):
    estimator = TextClassifier("words", solver="iis-classic", tol=0, max_iter=2)
    assert estimator.fit(["one"], [["a", "b"]], client=client).classes_.tolist() == ["a", "b"]


def test_the_command_starts_its_own_workers(tmp_path):
    before = {child.pid for child in psutil.Process().children()}
    options = ("-o", tmp_path / "m.tmx", "-t", "words", "--no-calibrate", "--memory-limit", "99GB")
    assert run_json("train", TEXTS, *options, "--workers", 1)["converged"]
    left = [child for child in psutil.Process().children() if child.pid not in before]
    assert not any("spawn_main" in " ".join(child.cmdline()) for child in left)


def test_ctrl_c_while_workers_start_is_quiet(tmp_path):
    command = [*COMMAND, "train", TEXTS, "-o", tmp_path / "m.tmx", "--workers", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        # The resource tracker, and a worker that has got as far as running Python.
        while process.poll() is None and len(psutil.Process(process.pid).children()) < 2:
            time.sleep(0.05)
        time.sleep(0.2)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=120)[1]
    assert (process.returncode, errors) == (130, "Interrupted.\n")


def test_waiting_for_a_worker_leaves_the_cluster_s_records_alone(client):
    records = client.cluster.scheduler_info
    dask_engine.DaskEngine(client)
    assert client.cluster.scheduler_info is records


@pytest.mark.parametrize("kind", ["closed", "silent", "malformed", "worker"])
def test_a_scheduler_that_does_not_answer(client, tmp_path, monkeypatch, kind):
    monkeypatch.setattr("textmaxent.training.streaming.cluster.CONNECTING_SECONDS", 0.3)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if kind == "silent":
            port.listen()
        others = {"malformed": "127.0.0.1:x", "worker": min(client.nthreads())}
        address = others.get(kind, f"tcp://127.0.0.1:{port.getsockname()[1]}")
        message = refusal("train", TEXTS, "-o", tmp_path / "m.tmx", "--scheduler", address)
    assert f"No Dask scheduler answers at {address}" in message


def test_a_scheduler_with_no_workers(monkeypatch):
    from textmaxent.training.streaming.cluster import local_client

    monkeypatch.setattr(dask_engine, "FIRST_WAIT_SECONDS", 0.2)
    with local_client(0) as client, pytest.raises(TextmaxentError, match="has had no worker"):
        TextClassifier().fit(TEXTS, client=client)
    for wrong, message in (
        (client, "must be open"),
        ("tcp://127.0.0.1:9", r"should be a dask\.distributed\.Client"),
    ):
        with pytest.raises(TextmaxentError, match=message):
            TextClassifier().fit(TEXTS, client=wrong)


def test_a_missing_extra(tmp_path, monkeypatch, classifier_path):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "dask[distributed]" in refusal("train", TEXTS, "-o", tmp_path / "m.tmx", "--workers", 2)
    assert "dask[distributed]" in refusal("predict", classifier_path, TEXTS, "--workers", 2)
