"""Faults, threads, forks and start-up, mostly through real processes."""

import gc
import os
import pickle
import pty
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import textmaxent
from tests.support import COMMAND, demo, demo_pos, run, run_process
from textmaxent import TextClassifier, load
from textmaxent.text import tokeniser

TEXTS, LABELS = demo("train")
HEAVY = {"datasets", "numba", "numpy", "pandas", "pyarrow", "scipy.sparse", "sklearn", "spacy"}
HEAVY |= {"scipy.linalg"}


def test_the_same_data_gives_the_same_bytes_whatever_the_threads_and_hash_seed(tmp_path):
    (tmp_path / "t.yaml").write_text("extends: words\nlanguage: de\n")
    rows = [f"{label}\t{' '.join(TEXTS[at : at + 20])}\n" for at, label in enumerate(LABELS)]
    (tmp_path / "d.tsv").write_text("label\ttext\n" + "".join(rows), encoding="utf-8")
    for count in "13":
        environment = os.environ | {"TEXTMAXENT_THREADS": count, "PYTHONHASHSEED": count}
        done = run_process(
            "train", "d.tsv", "-t", "t.yaml", "-o", f"{count}.tmx", env=environment, cwd=tmp_path
        )
        assert done.returncode == 0, done.stderr
    assert (tmp_path / "1.tmx").read_bytes() == (tmp_path / "3.tmx").read_bytes()


def test_ctrl_c_saves_the_model_so_far_beside_a_finished_one(tmp_path):
    (tmp_path / "m.tmx").write_bytes(b"finished")
    endless = ["train", "demo", "-o", tmp_path / "m.tmx", "--tol", "0", "--max-iter", "100000000"]
    with subprocess.Popen([*COMMAND, *endless], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "iteration 10," in line)
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert (process.returncode, "Traceback" in said) == (130, False)
    assert (tmp_path / "m.tmx").read_bytes() == b"finished"
    partial = load(tmp_path / "m.interrupted.tmx")
    assert (partial.converged_, partial.stop_reason_) == (False, "interrupted")
    assert partial.score(*demo("test")) > 0.6


def test_a_terminal_shows_a_bar_with_the_objective(tmp_path):
    screen, terminal = pty.openpty()
    arguments = ["train", "demo", "-t", "words", "-o", tmp_path / "m.tmx"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        shown = b""
        while b"Saved" not in shown and (more := os.read(screen, 4096)):
            shown += more
    os.close(screen)
    assert b"objective" in shown
    assert "━".encode() in shown


@pytest.mark.parametrize("command", ["predict", "tag"])
def test_answers_come_while_input_is_open_and_a_closed_pipe_ends_quietly(
    command, classifier_path, tagger_path
):
    arguments = [command, classifier_path if command == "predict" else tagger_path, "-", "--format", "jsonl"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, *arguments], **pipes, bufsize=0) as process:
        process.stdin.write(b"where is my parcel\n" * 1000)
        assert b"parcel" in process.stdout.readline()
        process.stdout.close()
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_one_model_serves_many_threads(classifier_path, tagger_path):
    for path, inputs in ((classifier_path, TEXTS), (tagger_path, demo_pos("train")[0])):
        shared, expected = load(path), load(path).predict_proba(inputs)
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda one, model=shared: model.predict_proba([one])[0], inputs))
        np.testing.assert_array_equal(np.vstack(answers), np.vstack(expected))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_model_survives_a_fork(classifier):
    texts = [f"{text} x{number}'s" for number, text in enumerate(TEXTS * 20)]
    expected = pickle.loads(pickle.dumps(classifier)).predict(texts).tolist()
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(120)
            os._exit(int(classifier.predict(texts).tolist() != expected))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_model_does_not_grow_on_new_words(classifier_path, monkeypatch):
    monkeypatch.setattr(tokeniser, "_MAX_CACHED_CHUNKS", 500)
    model = load(classifier_path)
    model.predict(["it's warm"])
    letters = str.maketrans("0123456789", "abcdefghij")
    tracemalloc.start()
    held = []
    for batch in range(10, 16):
        model.predict([f"q{batch}{number}".translate(letters) for number in range(2000)])
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[0] < 100_000


@pytest.mark.parametrize(
    "text", ["!" * 200_000, "😀" * 200_000, "a" * 1_000_000], ids=["marks", "emoji", "word"]
)
def test_degenerate_texts_are_answered(classifier, text):
    assert classifier.predict_proba([text]).sum() == pytest.approx(1)


def imported_by(*arguments):
    report = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    # A package that `import_module` loads is not listed itself, but its modules are.
    modules = [line.rpartition("|")[2].strip() + "." for line in report.stderr.splitlines()]
    return {name for name in HEAVY if any(module.startswith(f"{name}.") for module in modules)}


def test_commands_import_only_what_they_need(classifier_path):
    assert imported_by("--help") == set()
    run("predict", classifier_path, "--text", "hi")  # Compiling the kernels takes more than loading them.
    assert imported_by("predict", classifier_path, "--text", "hi") == {"numba", "numpy", "spacy"}


def test_version_and_completion():
    assert run("--version").stdout == f"textmaxent {textmaxent.__version__}\n"
    typed = {
        "_TEXTMAXENT_COMPLETE": "complete_bash",
        "COMP_WORDS": "textmaxent train --sol",
        "COMP_CWORD": "2",
    }
    assert run_process(env=os.environ | typed).stdout.split() == [b"--solver"]


def test_a_bad_thread_count_is_refused(monkeypatch):
    monkeypatch.setenv("TEXTMAXENT_THREADS", "many")
    with pytest.raises(textmaxent.TextmaxentError, match="TEXTMAXENT_THREADS"):
        TextClassifier().fit(TEXTS, LABELS)


def test_a_tilde_in_a_models_path_is_the_home_folder(classifier, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    classifier.save("~/model.tmx")
    assert (tmp_path / "model.tmx").is_file()
    assert load("~/model.tmx").classes_.tolist() == classifier.classes_.tolist()
