"""`--code`, which registers the extensions that a template reads."""

import pytest
from spacy.tokens import Token

from tests.cli.test_options import COMMANDS
from tests.support import refusal, run, run_json, run_jsonl

CODE = """from spacy.tokens import Token
print("registering")
Token.set_extension("opening", getter=lambda token: token.text[0], force=True)
"""


def forget():
    if Token.has_extension("opening"):
        Token.remove_extension("opening")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(CODE)
    (tmp_path / "t.yaml").write_text("features: {a: ext(opening)}")
    (tmp_path / "d.csv").write_text("text,label\n" + "apple,x\nant,x\nbee,y\nbus,y\n" * 3)
    yield
    forget()


TRAIN = ("train", "d.csv", "-t", "t.yaml", "-o", "m.tmx")


def test_only_the_flag_loads_the_code():
    assert "--code FILE.py" in refusal(*TRAIN)
    assert run_json(*TRAIN, "--code", "mine.py")["predicates"] == 3
    forget()
    assert "--code FILE.py" in refusal("predict", "m.tmx", "--text", "boat")
    assert run_jsonl("predict", "m.tmx", "--text", "boat", "--code", "mine.py")[0]["label"] == "y"


def test_the_commands_that_extract_features_take_it():
    taking = {path[0] for path, command in COMMANDS.items() if any(p.name == "code" for p in command.params)}
    assert taking == {
        "train",
        "threshold",
        "distil",
        "evaluate",
        "predict",
        "tag",
        "features",
        "explain",
        "ablate",
        "tune",
        "induce",
        "audit",
        "suggest",
        "update",
    }


def test_local_workers_run_it_too():
    run(*TRAIN, "--code", "mine.py")
    rows = run_jsonl("predict", "m.tmx", "d.csv", "--code", "mine.py", "--workers", 1)
    assert [row["probability"] > 0.5 for row in rows] == [True] * 12


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("x = 1\ndef (", "mine.py, line 2: SyntaxError"),
        ("\nimport not_there", "mine.py, line 2: ModuleNotFoundError"),
        ("raise SystemExit(0)", "mine.py, line 1: SystemExit"),
        (CODE.replace("[0]", "[99]"), "mine.py, line 3: IndexError"),
        ("x = 1\0", "NUL bytes"),
    ],
)
def test_a_fault_in_the_code_has_its_line(tmp_path, code, words):
    (tmp_path / "mine.py").write_text(code)
    assert words in refusal("features", "t.yaml", "--text", "a", "--code", "mine.py")


def test_the_file_must_exist_and_is_never_overwritten():
    assert "Cannot read the code" in refusal(*TRAIN, "--code", "absent.py")
    assert "would be lost" in refusal(*TRAIN[:-1], "mine.py", "--code", "mine.py")
