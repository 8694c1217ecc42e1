"""Held-out data with class names is read in training as `evaluate` reads it."""

import pytest
from datasets import Dataset

from tests.support import demo, run_json

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.base.errors.TextmaxentWarning")


@pytest.mark.parametrize("options", [(), ("--memory-limit", "8GB")])
def test_a_model_of_ids_is_scored_on_named_classes(tmp_path, options):
    ids, named, model = (tmp_path / name for name in ("ids.csv", "named.parquet", "m.tmx"))
    texts, labels = demo("test")
    data = Dataset.from_dict({"text": texts, "label": labels}).class_encode_column("label")
    data.to_csv(ids)
    data.to_parquet(named)
    summary = run_json("train", ids, "-t", "words", "--dev", named, "--test", named, "-o", model, *options)
    assert summary["test"] == run_json("evaluate", model, named)
    assert summary["test"]["accuracy"] == run_json("evaluate", model, ids)["accuracy"] > 0.9
