"""Standard output and error that are closed, broken or full, in real processes."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support import COMMAND, refusal
from textmaxent import TextmaxentError, load
from textmaxent.base.files import open_atomic
from textmaxent.cli import corpora

FAULTS = ["closed", "broken", "full"]
# A command whose libraries write to both streams, in this process and below Python, before its own work.
NOISY = """
import os, sys, warnings, tqdm
from textmaxent.cli import main, templates
check = templates.check_inputs
def noisy(*given):
    print("x" * 100_000, flush=True)
    sys.stderr.buffer.write(b"x" * 100_000)
    list(tqdm.trange(3))
    warnings.warn("so")
    with open(os.devnull) as file:
        assert file.fileno() > 2
    check(*given)
templates.check_inputs = noisy
main()
"""


def run_with(*command, **faults):
    with ExitStack() as stack:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        closing = ""
        for name, fault in faults.items():
            if fault == "closed":
                closing += " >&-" if name == "stdout" else " 2>&-"
            elif fault == "full":
                if not os.path.exists("/dev/full"):
                    pytest.skip("/dev/full is needed")
                streams[name] = stack.enter_context(open("/dev/full", "wb"))
            else:
                reader, streams[name] = os.pipe()
                os.close(reader)
                stack.callback(os.close, streams[name])
        shell = ["sh", "-c", f'exec "$@"{closing}', "sh"]
        return subprocess.run([*shell, *map(str, command)], **streams, text=True, timeout=300)


def test_training_outlasts_the_reader_of_both_streams(tmp_path):
    command = [*COMMAND, "train", "demo", "-t", "words", "-o", tmp_path / "m.tmx"]
    assert run_with(*command, stdout="broken", stderr="broken").returncode == 0
    assert load(tmp_path / "m.tmx").converged_


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_file_is_written_whoever_else_writes(tmp_path, stream, fault):
    (tmp_path / "crf").write_text("U00:%x[0,0]\n")
    arguments = ["templates", "convert", tmp_path / "crf", "-o", tmp_path / "t.yaml"]
    done = run_with(sys.executable, "-c", NOISY, *arguments, **{stream: fault})
    assert done.returncode == (2 if (stream, fault) == ("stdout", "full") else 0)
    assert "features" in (tmp_path / "t.yaml").read_text()


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("arguments", [["train"], ["templates", "show", "nothing"]], ids=" ".join)
def test_a_mistake_keeps_its_exit_code(arguments, fault):
    done = run_with(*COMMAND, *arguments, stderr=fault)
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.parametrize("arguments", [["--help"], ["templates", "show", "text"]], ids=" ".join)
def test_a_result_that_finds_no_room_is_an_error(arguments):
    done = run_with(*COMMAND, *arguments, stdout="full")
    assert done.returncode == 2
    assert done.stderr == "Error: Cannot write to standard output: No space left on device.\n"


def test_a_file_that_is_a_pipe_is_not_lost_in_silence(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(TextmaxentError, match="Broken pipe"), open_atomic(tmp_path / "pipe") as file:
        os.close(reader)
        file.write(b"a model")


def test_another_broken_pipe_is_an_error(monkeypatch):
    def broken(*_):
        raise BrokenPipeError(32, "Broken pipe")

    monkeypatch.setattr(corpora, "print_table", broken)
    assert "Broken pipe" in refusal("corpora")
