"""What an encoder does to the process around it: forks and telemetry."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT

FORKING = """
import faulthandler, os, signal, sys, threading
from tests.support import demo
from textmaxent import load

faulthandler.dump_traceback_later(120, exit=True)
model, texts = load(sys.argv[1], encoder=sys.argv[2]), demo("train")[0]
expected, done = model.predict(texts).tolist(), threading.Event()

def predict():
    for number in range(10**9):
        model.predict([*texts, *(f"{text} {number}" for text in texts[:20])])
        if done.is_set():
            return

threads = [threading.Thread(target=predict) for _ in range(2)]
for thread in threads:
    thread.start()
for number in range(int(sys.argv[3])):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(int(model.predict([*texts, f"new {number}"]).tolist()[:-1] != expected))
    if os.waitpid(child, 0)[1]:
        os._exit(1)
done.set()
for thread in threads:
    thread.join()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_process_can_fork_while_other_threads_predict(encoded_path, folder):
    command = [sys.executable, "-c", FORKING, encoded_path, folder, "15"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


TELEMETRY = """
import os, sys
from textmaxent.encoders.source import EncoderSource

def show_and_stop(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)

sys.addaudithook(show_and_stop)
EncoderSource.find(sys.argv[1]).open()
"""


@pytest.mark.parametrize(("chosen", "seen"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")])
def test_telemetry_is_off_before_the_runtime_starts_unless_the_user_has_chosen(chosen, seen, folder):
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", TELEMETRY, folder]
    done = subprocess.run(command, cwd=ROOT, env=environment | chosen, capture_output=True, text=True)
    assert done.stdout.strip() == seen, done.stderr
