"""`hf:` against a mock hub. The hub client reads its address on import, so it runs in a child process."""

import io
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.data.mock_hub import MockHub

CLIENT = """
import json, sys
from tests.data.mock_hub import refuse_other_hosts
refuse_other_hosts()
from tests.data.helpers import pairs
from textmaxent.base.errors import TextmaxentError, naming_flags

for line in sys.stdin:
    data, options = json.loads(line)
    try:
        with naming_flags():
            answer = pairs(data, **options)
    except TextmaxentError as error:
        answer = str(error)
    print(json.dumps(answer), flush=True)
"""

SUBSETS = b"""---
configs:
- config_name: en
  data_files: en/train.parquet
- config_name: de
  data_files: de/train.parquet
---
"""

CSV_WITH_CLASSES = b"""---
dataset_info:
  features:
  - {name: text, dtype: string}
  - name: label
    dtype: {class_label: {names: [bad, good]}}
---
"""


def parquet(texts, labels, label_column="label"):
    from datasets import ClassLabel, Dataset, Features, Value

    features = Features({"text": Value("string"), label_column: ClassLabel(names=["bad", "good"])})
    buffer = io.BytesIO()
    Dataset.from_dict({"text": texts, label_column: labels}, features).to_parquet(buffer)
    return buffer.getvalue()


class Client:
    def __init__(self, hub, home):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(home), "NO_PROXY": "127.0.0.1"}
        environment |= {"HF_HUB_DISABLE_XET": "1"}
        self.hub = hub
        self.process = subprocess.Popen(
            [sys.executable, "-c", CLIENT],
            cwd=Path(__file__).parents[2],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __call__(self, data, **options):
        print(json.dumps([data, options]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    reviews = {
        "data/train-00000-of-00002.parquet": parquet(["loved it"], [1]),
        "data/train-00001-of-00002.parquet": parquet(["hated it"], [0]),
        "data/validation-00000-of-00001.parquet": parquet(["fine"], [1]),
        "data/test-00000-of-00001.parquet": parquet(["hidden"], [-1]),
    }
    languages = {"en/train.parquet": parquet(["good"], [1]), "de/train.parquet": parquet(["gut"], [1])}
    hub = MockHub(
        {
            "acme/reviews": {"main": reviews, "v1": {"train.parquet": parquet(["older"], [0])}},
            "acme/streamed": {"main": reviews},
            "acme/languages": {"main": {"README.md": SUBSETS, **languages}},
            "acme/loose": {"main": {"train.csv": b"text,label\nNA,007\nnull,7\n"}},
            "acme/typed": {"main": {"README.md": CSV_WITH_CLASSES, "train.csv": b"text,label\nNA,1\n"}},
            "acme/gated": {"main": reviews},
            "acme/scripted": {"main": {"scripted.py": b"raise SystemExit"}},
            "legacy-datasets/banking77": {"main": {"train.parquet": parquet(["my card"], [0])}},
        }
    )
    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    client = Client(hub, tmp_path_factory.mktemp("hub"))
    with client.process:
        yield client
    hub.shutdown()
    hub.server_close()


def test_shards_are_joined_and_class_ids_become_names(read):
    assert read("hf:acme/reviews") == [["loved it", "good"], ["hated it", "bad"]]


def test_the_hub_is_asked_only_about_the_named_dataset(read):
    read("hf:acme/reviews")
    assert [path for path in read.hub.requests if "/acme/" not in path and "/banking77" not in path] == []


@pytest.mark.parametrize("card", ["README.md", ".huggingface.yaml"])
def test_a_card_cannot_send_the_reader_to_another_server(card, read, tmp_path):
    other = MockHub({"acme/other": {"main": {"train.csv": b"text,label\nfine,1\n"}}})
    threading.Thread(target=other.serve_forever, args=(0.01,), daemon=True).start()
    url = f"{other.url}/datasets/acme/other/resolve/main/train.csv"
    header = f"configs:\n- config_name: default\n  data_files: {url}\n"
    files = {"README.md": SUBSETS, card: (f"---\n{header}---\n" if card == "README.md" else header).encode()}
    read.hub.repositories[f"acme/points-{len(card)}"] = {"main": files}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    answers = [read(f"hf:acme/points-{len(card)}"), read(str(tmp_path))]
    other.shutdown()
    other.server_close()
    assert other.requests == []
    assert all(f"its data is at {url}" in answer for answer in answers)


def test_dev_finds_the_validation_split(read):
    assert read("hf:acme/reviews", default_split="dev") == [["fine", "good"]]


def test_revision(read):
    assert read("hf:acme/reviews", revision="v1") == [["older", "bad"]]


def test_subset(read):
    assert read("hf:acme/languages", subset="de") == [["gut", "good"]]


def test_streaming_gives_the_same_examples(read):
    assert read("hf:acme/streamed", streaming=True) == read("hf:acme/reviews")


def test_csv_on_the_hub_is_kept_as_typed(read):
    assert read("hf:acme/loose") == [["NA", "007"], ["null", "7"]]
    assert read("hf:acme/typed") == [["NA", "good"]]


def test_a_card_name_stands_for_its_dataset(read):
    assert read("banking77") == [["my card", "bad"]]


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ("hf:acme/nothing", {}, ["was not found", "spelling"]),
        ("hf:not a/name", {}, ["hf:OWNER/NAME"]),
        ("hf:acme/gated", {}, ["is gated", "HF_TOKEN"]),
        ("hf:acme/scripted", {}, ["loading script", "refs/convert/parquet"]),
        ("hf:acme/reviews", {"revision": "v9"}, ["no revision 'v9'"]),
        ("hf:acme/reviews", {"split": "tset"}, ["no split 'tset'", "train, validation, test"]),
        ("hf:acme/reviews", {"split": "test"}, ["None of the 1", "--split: train, validation"]),
        ("hf:acme/reviews", {"subset": "en"}, ["no subset 'en'", "default"]),
        ("hf:acme/reviews", {"encoding": "cp1252"}, ["--encoding does not apply"]),
        ("hf:acme/languages", {}, ["--subset: en, de"]),
        ("hf:acme/languages", {"subset": "fr"}, ["no subset 'fr'", "en, de"]),
    ],
)
def test_each_failure_has_a_short_message_with_the_next_step(read, data, options, words):
    message = read(data, **options)
    assert all(word in message for word in words), message
    assert len(message) < 250


def test_without_the_hub_a_cached_copy_is_read_and_the_rest_refused(read):
    """Keep this last: it stops the hub."""
    online = read("hf:acme/languages", subset="de")
    read.hub.shutdown()
    read.hub.server_close()
    assert read("hf:acme/languages", subset="de") == online
    assert "Cannot reach" in read("hf:acme/languages", subset="en")
    assert "Cannot reach" in read("hf:acme/other")
