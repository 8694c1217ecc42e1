import json

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from tests.support import ROOT, run
from textmaxent import TextmaxentError
from textmaxent.features.json_schema import template_schema
from textmaxent.templates.loading import load_template, shipped_templates

VALIDATOR = Draft7Validator(template_schema())


def passes(text):
    return VALIDATOR.is_valid(YAML(typ="safe").load(text))


def test_the_committed_schema_is_current():
    Draft7Validator.check_schema(template_schema())
    committed = (ROOT / "feature_templates" / "schema.json").read_text(encoding="utf-8")
    printed = run("templates", "schema").stdout
    assert json.loads(committed) == json.loads(printed), (
        "textmaxent templates schema > feature_templates/schema.json"
    )


@pytest.mark.parametrize("name", shipped_templates())
def test_shipped_templates_pass(name):
    assert passes(shipped_templates()[name].read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("is_valid", "text"),
    [
        (
            True,
            "features: {a: lower, b: {of: text, when: rare(5), min_count: 2, labels: [1, x], source: body}}",
        ),
        (True, "extends: text"),
        (True, "extends: text\nfeatures:\npatterns:\nlexicons:\ntraining:\n"),
        (True, "extends: text\nfeatures: {piece: null}\ntraining: {max_iter: null, solver: null}"),
        (True, "extends: text\nlexicons: {a: words.txt, b: [007, no, true, null], c: {x: 0110}}"),
        (True, "extends: text\nlexicons: {a: {paris: [city, 7], rome: city}}"),
        (False, "extends: text\nlexicons: {a: {paris: []}}"),
        (True, "extends: text\npatterns: {a: '\\d+', b: 42}"),
        (
            True,
            "extends: text\ntraining: {variance: auto, tol: 1e-4, class_weight: {a: 2}, calibrate: false}",
        ),
        (True, "extends: chunk\ncolumns: {pos: pos.tmx}"),
        (False, "extends: chunk\ncolumns: {pos: [pos.tmx]}"),
        (False, "task: tag"),
        (False, "features:"),
        (False, "features: {a: null}"),
        (False, "features: [lower]"),
        (False, "features: {a: {when: is_title}}"),
        (False, "features: {a: {of: lower, mincount: 2}}"),
        (False, "features: {a: {of: lower, min_count: 0}}"),
        (False, "features: {a: {of: lower, labels: []}}"),
        (False, "extend: text"),
        (False, "extends: [text, pos]"),
        (False, "extends: text\ntask: parse"),
        (False, "extends: text\ntraining: {solver: sgd}"),
        (False, "extends: text\ntraining: {variance: -1}"),
        (False, "extends: text\ntraining: {max_iter: 0}"),
        (False, "extends: text\ntraining: {beam: 5000}"),
        (False, "extends: text\ntraining: {class_weight: {a: -1}}"),
        (False, "extends: text\ntraining: {epochs: 3}"),
    ],
)
def test_the_schema_and_the_loader_agree(is_valid, text, tmp_path):
    (tmp_path / "words.txt").write_text("one\n")
    (tmp_path / "t.yaml").write_text(text)
    assert passes(text) == is_valid
    if is_valid:
        load_template(tmp_path / "t.yaml")
    else:
        with pytest.raises(TextmaxentError):
            load_template(tmp_path / "t.yaml")
