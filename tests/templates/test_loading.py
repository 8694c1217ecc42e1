import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textmaxent import TextmaxentError
from textmaxent.features.rules import compile_plan
from textmaxent.templates.loading import MAX_TEMPLATE_BYTES, load_template, shipped_templates
from textmaxent.templates.template import Template


def compiled(folder, text, task="classify", name="t.yaml"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return compile_plan(load_template(folder / name), task)


def expressions(plan):
    return [plan.expression(number) for number in range(1, len(plan.rules))]


@pytest.mark.parametrize("name", shipped_templates())
def test_shipped_templates_compile_and_survive_saving(name):
    template = load_template(name)
    again = Template.checked(template.content(), {})
    assert template.description
    assert compile_plan(again, template.task).rules == compile_plan(template, template.task).rules


def test_a_range_makes_one_template_for_each_value(tmp_path):
    plan = compiled(tmp_path, "features:\n  a: lower@-1..1\n  b: suffix(1..2) & shape@ +1 .. 2\n")
    assert expressions(plan) == [
        *("lower@-1", "lower", "lower@1"),
        *("suffix(1) & shape@1", "suffix(1) & shape@2", "suffix(2) & shape@1", "suffix(2) & shape@2"),
    ]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("features:\n  a: lower\n  b: lowr\n", 3, "Did you mean 'lower'"),
        ("featurs:\n  a: lower\n", 1, "Did you mean 'features'"),
        ("features:\n  a:\n    of: lower\n    min_cuont: 2\n", 4, "Did you mean 'min_count'"),
        ("features:\n  a:\n    of: lower\n    min_count: true\n", 4, "valid integer"),
        ("features:\n  a:\n    of: lower\n    min_count: 0\n", 4, "greater than or equal to 1"),
        ("features:\n  a:\n    when: first\n", 2, "features.a.of is missing"),
        ("features:\n  a: lower\n  a: text\n", 3, "given twice"),
        ("features:\n  a: lower\ntraining:\n  solver: lbfg\n", 4, "Did you mean 'lbfgs'"),
        ("features:\n  a: lower\ntraining:\n  variance: big\n", 4, "valid number, or 'auto'"),
        ("features:\n  a: lower\ntraining:\n  variance: .nan\n", 4, "valid number"),
        ("features:\n\ta: lower\n", 2, "spaces, not tabs"),
        ("features:\n  a: lower@2..1\n", 2, "Write 1..2"),
        ("features:\n  a: lower@-900..900\n", 2, "too wide"),
        ("features:\n  a: lower@1..99 & text@1..99\n", 2, "4,096"),
        ("features:\n  a: lower@99999999999\n", 2, "too large"),
        ("features:\n  a: suffix(0)\n", 2, "1 or more"),
        ("features:\n  a: suffix\n", 2, "needs an argument"),
        ("features:\n  a: lower &\n", 2, "cannot read"),
        ("features:\n  a: __import__('os').system('true')\n", 2, "unknown attribute"),
        ("features:\n  a: !!python/object/apply:os.getcwd []\n", 2, "only data"),
        ("features:\n  a: label@-1\n", 2, "only a tagger"),
        ("features:\n  a: field(x)@1\n", 2, "no offset"),
        ("features:\n  a:\n    of: lower\n    when: shape\n", 4, "need a test"),
        ("features:\n  a: matches(x)\n", 2, "Define it under 'patterns:'"),
        ("features:\n  a: matches(x)\npatterns:\n  x: '(a'\n", 4, "unclosed group"),
        ('features:\n  a: matches(x)\npatterns:\n  x: "\\d"\n', 4, "single quotes"),
        ("features:\n  a: matches(x)\npatterns:\n  x: '((a{999}){999}){999}'\n", 4, "size limit"),
        ("features:\n  a: in(x)\nlexicons:\n  x: absent.txt\n", 4, "Cannot read the lexicon"),
        ("features:\n  bias: lower\n", 2, "always there"),
        ("task: tag\nfeatures:\n  a: lower\n", 1, "task: tag"),
        ("extends: txet\n", 1, "Did you mean 'text'"),
        ("extends: t.yaml\n", 1, "circle"),
        ("extends: text\nfeatures:\n  pairs:\n", 3, "Did you mean 'pair'"),
    ],
)
def test_a_fault_names_file_line_and_fix(tmp_path, text, line, words):
    with pytest.raises(TextmaxentError) as caught:
        compiled(tmp_path, text)
    assert f"t.yaml, line {line}:" in str(caught.value)
    assert words in str(caught.value)


@pytest.mark.parametrize("expression", ["label", "label@1", "label@-9"])
def test_a_tagger_cannot_read_the_label_it_is_to_give(tmp_path, expression):
    with pytest.raises(TextmaxentError, match="only earlier labels"):
        compiled(tmp_path, f"features:\n  a: {expression}\n", "tag")


def test_extends_overrides_and_removes(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base" / "colours.txt").write_text("red\n")
    (tmp_path / "base" / "b.yaml").write_text(
        "features: {a: lower, b: shape, c: in(x)}\nlexicons: {x: colours.txt}\n"
        "training: {variance: 2, tol: 1e-4}"
    )
    plan = compiled(
        tmp_path, "extends: base/b.yaml\nfeatures: {a: text, b: null, d: norm}\ntraining: {variance: 3}"
    )
    assert expressions(plan) == ["text", "in(x)", "norm"]
    assert plan.template.lexicons == {"x": ["red"]}
    assert (plan.template.training.variance, plan.template.training.tol) == (3, 1e-4)


def test_an_inherited_fault_names_the_file_that_holds_it(tmp_path):
    (tmp_path / "b.yaml").write_text("features:\n  a: lower\n  b: lowr\n")
    with pytest.raises(TextmaxentError, match=r"b\.yaml, line 3"):
        compiled(tmp_path, "extends: b.yaml\nfeatures:\n  c: text\n")


def test_words_in_a_lexicon_stay_as_typed(tmp_path):
    plan = compiled(
        tmp_path, "features: {a: in(x)}\nlexicons:\n  x: [no, null, 007, true, 1e3]\n  y: {on: 0010}\n"
    )
    assert plan.template.lexicons == {"x": ["no", "null", "007", "true", "1e3"], "y": {"on": "0010"}}


def test_files_as_windows_saves_them(tmp_path):
    (tmp_path / "x.txt").write_bytes("\ufeffred \r\n\r\n#tag\t\r\ngreen".encode())
    (tmp_path / "y.txt").write_bytes(b"0010\tcat\t52\r\n0011\tdog\t7\r\n")
    text = "\ufefffeatures:\r\n  a: in(x)  \r\nlexicons:\r\n  x: x.txt\r\n  y: y.txt"
    assert compiled(tmp_path, text).template.lexicons == {
        "x": ["red", "#tag", "green"],
        "y": {"cat": "0010", "dog": "0011"},
    }


def test_other_encodings_are_refused_with_the_line(tmp_path):
    with pytest.raises(TextmaxentError, match="line 2: not UTF-8"):
        compiled(tmp_path, "features:\n  café: lower\n".encode("cp1252"))


def test_anchors_work_but_cannot_explode(tmp_path):
    plan = compiled(tmp_path, "features:\n  a: &x {of: lower, min_count: 3}\n  b: {<<: *x, of: shape}\n")
    assert [(plan.expression(2), plan.rules[2].min_count)] == [("shape", 3)]
    levels = "".join(f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 30)}]\n" for n in range(1, 7))
    for text in ("l0: &l0 [x]\n" + levels, "a: &a [*a]\n"):
        with pytest.raises(TextmaxentError, match="aliases expanded"):
            compiled(tmp_path, text)


def test_size_and_depth_are_limited(tmp_path):
    with pytest.raises(TextmaxentError, match="larger than a template may be"):
        compiled(tmp_path, "#" * (MAX_TEMPLATE_BYTES + 1))
    with pytest.raises(TextmaxentError, match="nested too deeply"):
        compiled(tmp_path, "a: " + "[" * 100_000)


PIECES = [
    *(
        "features:",
        "training:",
        "lexicons:",
        "patterns:",
        "extends: ",
        "of: ",
        "when: ",
        "labels: ",
        "x: ",
        "text",
    ),
    *(
        "\n",
        "\n  ",
        "\n    ",
        "lower",
        "label",
        "in(x)",
        "matches(x)",
        "chars(",
        "not ",
        "null",
        "<<: ",
        "- ",
        "? ",
    ),
    *"@&*()[]{},'\"!|%.-12 \t\0é",
    *("..", "---", "%YAML 1.9", "\\U99999999"),
]


@settings(max_examples=300)
@given(
    st.sampled_from(["", "features:\n  a: ", "features: {a: lower}\n"]),
    st.lists(st.sampled_from(PIECES), max_size=14),
)
def test_any_text_compiles_or_is_refused_clearly(tmp_path, opening, pieces):
    try:
        assert compiled(tmp_path, opening + "".join(pieces), "tag").rules[0].entry == "bias"
    except TextmaxentError as error:
        assert "t.yaml" in str(error)


def test_lexicons_as_spreadsheets_save_them(tmp_path):
    def read(content):
        (tmp_path / "x.txt").write_text(content)
        return compiled(tmp_path, "features: {a: in(x)}\nlexicons: {x: x.txt}").template.lexicons["x"]

    assert read('"new york"\t"city"\n') == {"new york": "city"}
    assert read('Paris, Texas\n"\n"rome"\n') == ["Paris, Texas", '"', "rome"]
    for separator in ",;":
        with pytest.raises(TextmaxentError, match="tabs between"):
            read(f"paris{separator}city\nrome{separator}city\n")
