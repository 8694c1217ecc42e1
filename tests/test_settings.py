"""`Training` declares the settings. The flags, the keywords and the table in the docs must agree with it."""

import inspect
import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import fields
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints

import pytest
from pydantic import Field
from pydantic.fields import FieldInfo
from typer.main import get_command

from tests.support import ROOT, refusal
from textmaxent import SequenceTagger, TextClassifier
from textmaxent.cli import app
from textmaxent.cli.options import TrainingOptions
from textmaxent.templates.template import Training

SETTINGS = Training.model_fields
COMMANDS = get_command(app).commands
CLASSIFIER_ONLY = {"length_scaling"}
OTHER_KEYWORDS = {"encoder", "template", "language", "text_column", "label_column", "label_separator"}
OTHER_KEYWORDS |= {"multi_label", "no_label", "segmentation"}
TYPE_WORDS = {int: "integer", float: "number", bool: "boolean", Mapping: "mapping"}


def alternatives(annotation):
    """The types and the literal strings that an annotation allows, None aside."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return set(arguments)
    if origin is Annotated:
        return alternatives(arguments[0])
    if origin in (Union, UnionType):
        return set().union(*map(alternatives, arguments))
    return {Mapping if origin is dict else origin or annotation} - {NoneType}


def choices(setting):
    return {one for one in alternatives(setting.annotation) if isinstance(one, str)}


def types(setting):
    return {str if isinstance(one, str) else one for one in alternatives(setting.annotation)}


def only_for(name, setting):
    if (setting.description or "").startswith("Tagging"):
        return "Tagging"
    return "Classifying" if name in CLASSIFIER_ONLY else None


def stated_task(text):
    found = re.match(r"(Tagging|Classifying)( spans)?:", text)
    return found and found[1]


def stated_default(text):
    """A number or one word is a value. Longer prose stands for None: the task or the data decides."""
    if text == "unset" or not re.fullmatch(r"[\w.-]+", text):
        return None
    return float(text) if re.fullmatch(r"[\d.e-]+", text) else {"true": True, "false": False}.get(text, text)


def flag(name):
    return "--" + name.replace("_", "-")


def check_flags(settings):
    declared = get_type_hints(TrainingOptions)
    assert set(declared) == set(settings)
    # Any other default would override the template.
    assert {field.default for field in fields(TrainingOptions)} == {None}
    for name, setting in settings.items():
        # A setting of several types is typed as text, which the schema then parses.
        assert alternatives(declared[name]) == (types(setting) if len(types(setting)) == 1 else {str}), name
        for command in ("train", "ablate", "tune"):
            (option,) = [option for option in COMMANDS[command].params if option.name == name]
            assert option.opts == [flag(name)]
            assert set(filter(str.islower, (option.metavar or "").split("|"))) == choices(setting), name
            default = option.help.partition("Default: ")[2].removesuffix(".")
            assert stated_default(default) == setting.default, name
            assert stated_task(option.help) == only_for(name, setting), name


def check_keywords(settings):
    for estimator, task in ((TextClassifier, "Classifying"), (SequenceTagger, "Tagging")):
        own = {name for name, setting in settings.items() if only_for(name, setting) in (None, task)}
        keywords, hints = inspect.signature(estimator).parameters, get_type_hints(estimator.__init__)
        assert set(keywords) - OTHER_KEYWORDS == own
        for name in own:
            assert keywords[name].default is None, name
            assert alternatives(hints[name]) == types(settings[name]), name
            assert estimator(**{name: "kept"}).get_params()[name] == "kept"


def check_docs(settings):
    section = (ROOT / "docs" / "training.md").read_text(encoding="utf-8").split("\n## Settings\n")[1]
    rows = re.findall(r"^\| `(\w+)` \| (.*) \| (.*) \| (.*) \|$", section.split("\n## ")[0], re.MULTILINE)
    assert sorted(name for name, *_ in rows) == sorted(settings)
    for name, values, default, meaning in rows:
        allowed = {TYPE_WORDS.get(one, f"`{one}`") for one in alternatives(settings[name].annotation)}
        assert set(values.split(", ")) == allowed, name
        assert stated_default(default.strip("`")) == settings[name].default, name
        assert stated_task(meaning) == only_for(name, settings[name]), name


CHECKS = [check_flags, check_keywords, check_docs]
# Each is a setting's name and its new declaration, or None to remove it.
CHANGES = {
    "added": ("momentum", Annotated[float, Field(default=0.9)]),
    "removed": ("patience", None),
    "type": ("max_iter", Annotated[float, Field(default=200)]),
    "task": ("patience", Annotated[int | None, Field(default=None, description="Tagging: when to stop.")]),
}
# A keyword states neither a default nor choices.
CHANGES_OF_VALUES = {
    "default": ("max_iter", Annotated[int, Field(default=7)]),
    "default gained": ("patience", Annotated[int, Field(default=7)]),
    "default lost": ("max_iter", Annotated[int | None, Field(default=None)]),
    "choice added": ("pairs", Annotated[Literal["all", "seen", "some"] | None, Field(default=None)]),
    "choice removed": ("pairs", Annotated[Literal["all"] | None, Field(default=None)]),
}


@pytest.mark.parametrize("check", CHECKS)
def test_it_agrees_with_the_declaration(check):
    check(SETTINGS)


@pytest.mark.parametrize(
    ("check", "change"),
    [(check, change) for check in CHECKS for change in CHANGES]
    + [(check, change) for check in (check_flags, check_docs) for change in CHANGES_OF_VALUES],
)
def test_a_change_to_the_declaration_alone_is_caught(check, change):
    name, declaration = (CHANGES | CHANGES_OF_VALUES)[change]
    changed = {other: setting for other, setting in SETTINGS.items() if other != name}
    if declaration is not None:
        changed[name] = FieldInfo.from_annotation(declaration)
    with pytest.raises(AssertionError):
        check(changed)


@pytest.mark.parametrize("name", [name for name, setting in SETTINGS.items() if only_for(name, setting)])
def test_a_setting_of_one_task_is_refused_for_the_other(name, tmp_path):
    data = "demo" if only_for(name, SETTINGS[name]) == "Tagging" else "demo-pos"
    value = [] if types(SETTINGS[name]) == {bool} else [2]
    assert f"{name} applies only to" in refusal("train", data, "-o", tmp_path / "m.tmx", flag(name), *value)


def test_declaring_the_flags_does_not_import_pydantic():
    """This builds every command. Typer itself imports pydantic once it parses a value, as in `train -h`."""
    command = [sys.executable, "-X", "importtime", "-m", "textmaxent", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in done.stdout and "typer" in done.stderr
    assert "pydantic" not in done.stderr
