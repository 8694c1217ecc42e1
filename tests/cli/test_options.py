"""What holds for the options and arguments of every command."""

import gzip

import openpyxl
import pytest
from typer.main import get_command

from tests.support import refusal, run_json, run_jsonl
from textmaxent.cli import app


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name), command


COMMANDS = dict(commands(get_command(app)))


def typed(parameter, name=None):
    if parameter.param_type_name == "argument":
        return ["1"]
    return [name or parameter.opts[0], *([] if parameter.is_flag else ["1"])]


def required(command, but):
    return [word for one in command.params if one.required and one is not but for word in typed(one)]


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_an_option_of_one_value_is_refused_a_second(path, capsys):
    command = COMMANDS[path]
    for option in command.params:
        if option.param_type_name == "option" and not option.multiple:
            first, *_ = names = [*option.opts, *option.secondary_opts]
            for second in names:
                with pytest.raises(SystemExit, match="2"):
                    command.main([*required(command, option), *typed(option, first), *typed(option, second)])
                assert f"Error: Give {' / '.join(names)} once" in capsys.readouterr().err


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_what_is_required_cannot_be_left_out(path):
    for parameter in COMMANDS[path].params:
        if parameter.required:
            assert "Missing" in refusal(*path, *required(COMMANDS[path], parameter))


def test_a_repeat_is_told_by_the_parser_and_not_by_the_words(classifier_path):
    assert "-o once" in refusal("train", "demo", "-oa", "--output=b")
    rows = run_jsonl("predict", classifier_path, "--text", "--format", "--text", "--format")
    assert [row["text"] for row in rows] == ["--format"] * 2


def test_other_data_shares_only_the_options_that_suit_its_format(tmp_path):
    train, table, book = (tmp_path / name for name in ("train.txt.gz", "test.csv.gz", "test.XLSM"))
    train.write_bytes(gzip.compress("__label__a café\n__label__b tea\n".encode("latin-1")))
    table.write_bytes(gzip.compress("text,label\ncafé,a\n".encode("latin-1")))
    workbook = openpyxl.Workbook()
    for row in (["text", "label"], ["café", "a"]):
        workbook.active.append(row)
    workbook.save(book)
    options = ["--input-format", "fasttext", "--encoding", "latin-1", "-o", tmp_path / "m.tmx"]
    for test in (table, book):
        assert run_json("train", train, *options, "--test", test)["test"]["accuracy"] == 1
