"""What holds for the options and arguments of every command."""

import pytest
from typer.main import get_command

from tests.support import refusal, run_jsonl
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
