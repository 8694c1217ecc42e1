"""Raw text in, a treebank out: learnt segmentation, multiword tokens and lemmas."""

import io
import random

import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.tokens import Doc, Span
from spacy.training import Example
from udtools import udeval
from udtools.validator import Validator

from tests.support import refusal, run, run_json
from textmaxent import SequenceTagger, TextClassifier, load
from textmaxent.sequence.edits import Script

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
NOUNS = ["gat", "perr", "libr", "barc", "mar", "camp", "vent", "sol"]
VERBS = ["canta", "mira", "toma", "lleva", "pinta", "busca", "compra", "llama"]


def treebank(n, seed, nouns=NOUNS, verbs=VERBS):
    """A made-up language, in which "del" is "de el" and "lo" can end a verb."""
    pick, blocks = random.Random(seed), []
    for number in range(n):
        noun, other, verb = pick.choice(nouns), pick.choice(nouns), pick.choice(verbs)
        plural = ("Number=Plur", "s") if pick.random() < 0.5 else ("Number=Sing", "")
        tokens = [
            ("El", [("El", "el", "DET", "_")]),
            (noun + plural[1], [(noun + plural[1], noun, "NOUN", plural[0])]),
        ]
        of_verb = (verb, verb + "r", "VERB", "_")
        tokens.append(
            (verb + "lo", [of_verb, ("lo", "él", "PRON", "_")]) if pick.random() < 0.5 else (verb, [of_verb])
        )
        tokens += [
            ("del", [("de", "de", "ADP", "_"), ("el", "el", "DET", "_")]),
            (other, [(other, other, "NOUN", "Number=Sing")]),
        ]
        lines, at = [f"# sent_id = {number}", f"# text = {' '.join(form for form, _ in tokens)}."], 1
        for form, words in [*tokens, (".", [(".", ".", "PUNCT", "_")])]:
            if words[1:]:
                lines.append(f"{at}-{at + 1}\t{form}" + "\t_" * 8)
            for word, lemma, upos, feats in words:
                lines.append(f"{at}\t{word}\t{lemma}\t{upos}\t_\t{feats}\t_\t_\t_\t_")
                at += 1
        blocks.append("\n".join(lines) + "\n\n")
    return "".join(blocks)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("treebank")
    (folder / "train.conllu").write_text(treebank(120, 0), encoding="utf-8")
    (folder / "test.conllu").write_text(
        treebank(30, 1, ["tren", "pan"], ["salta", "baila"]), encoding="utf-8"
    )
    run("train", folder / "train.conllu", "--label-column", "upos,feats,lemma", "-o", folder / "m.tmx")
    return folder


def with_dummy_trees(content):
    rows = [line.split("\t") for line in content.splitlines()]
    for cells in (cells for cells in rows if len(cells) == 10 and cells[0].isdecimal()):
        cells[6:9] = ["0", "root", "_"] if cells[0] == "1" else ["1", "dep", "_"]
    return "".join("\t".join(cells) + "\n" for cells in rows)


def validation_errors(path):
    report = io.StringIO()
    state = Validator(lang="ud", level=2, output=report).validate_files([str(path)])
    return "" if state.passed() else report.getvalue()


@given(st.text("abAB'İ", min_size=1, max_size=6), st.text("abAB'İ", min_size=1, max_size=6))
def test_a_script_turns_its_word_into_its_target(word, target):
    assert Script.of_label(Script.between(word, target).label).applied_to(word) == target


def test_a_script_serves_other_words_that_it_fits():
    script = Script.between("Studies", "study")
    assert (script.applied_to("flies"), script.applied_to("dogs")) == ("fly", None)


def test_unseen_words_are_split_expanded_and_lemmatised(folder):
    text = "El trens  saltalo del pan. El pan baila del tren."
    first, second = load(folder / "m.tmx").tag(text)
    assert [(one.text, one.tag.rpartition("+")[2], text[one.start : one.end]) for one in first] == [
        *(("El", "el", "El"), ("trens", "tren", "trens"), ("salta", "saltar", "salta"), ("lo", "él", "lo")),
        *(("de", "de", "del"), ("el", "el", "del"), ("pan", "pan", "pan"), (".", ".", ".")),
    ]
    assert len(second) == 7 and len(load(folder / "m.tmx").tag(text, split_sentences=False)) == 1


@settings(max_examples=40, deadline=None)
@given(st.text("El del.\n\u200b\ufeff’é́中1😀", max_size=25))
def test_no_text_is_lost(folder, text):
    spans = dict.fromkeys((one.start, one.end) for own in load(folder / "m.tmx").tag(text) for one in own)

    def visible(string):
        return "".join(string.replace("\u200b", "").replace("\ufeff", "").split())

    assert visible("".join(text[start:end] for start, end in spans)) == visible(text)


def test_the_output_passes_the_official_validator(folder, tmp_path):
    written = run(
        "tag", folder / "m.tmx", "--text", "El gats miralo DEL mar. El sol canta del.", "--format", "conllu"
    )
    assert "3-4\tmiralo\t" in written.stdout
    (tmp_path / "out.conllu").write_text(with_dummy_trees(written.stdout), encoding="utf-8")
    assert validation_errors(tmp_path / "out.conllu") == ""
    (tmp_path / "out.conllu").write_text(
        with_dummy_trees(written.stdout.replace("\tmiralo", "\tmira")), encoding="utf-8"
    )
    assert validation_errors(tmp_path / "out.conllu")


@pytest.mark.parametrize("segmentation", ["segment", "spacy"])
def test_scores_from_raw_text_are_the_official_scorers(segmentation, corpora, tmp_path):
    blocks = (
        (corpora / "ud_french_sequoia" / "fr_sequoia-ud-dev.conllu").read_text(encoding="utf-8").split("\n\n")
    )
    train, test, model = tmp_path / "train.conllu", tmp_path / "test.conllu", tmp_path / "m.tmx"
    train.write_text("\n\n".join(blocks[:60]) + "\n\n", encoding="utf-8")
    test.write_text("\n\n".join(blocks[200:400]) + "\n\n", encoding="utf-8")
    options = ["--label-column", "upos,feats,lemma", "--segmentation", segmentation, "--test", test]
    scores = run_json("train", train, *options, "-o", model)["test"]["raw_text"]
    texts = [
        line[9:] for block in blocks[200:400] for line in block.splitlines() if line.startswith("# text = ")
    ]
    paragraphs = (" ".join(texts[first : first + 10]) for first in range(0, 200, 10))
    tagged = run(
        "tag", model, *(part for one in paragraphs for part in ("--text", one)), "--format", "conllu"
    ).stdout
    gold, predicted = (
        udeval.load_conllu(io.StringIO(with_dummy_trees(one)), "", {})
        for one in (test.read_text(encoding="utf-8"), tagged)
    )
    official = udeval.evaluate(gold, predicted)
    names = ("Tokens", "Sentences", "Words", "UPOS", "UFeats", "Lemmas")
    assert list(scores.values()) == pytest.approx([official[name].f1 for name in names])


def test_lemmas_do_not_multiply_the_tags(folder):
    model = load(folder / "m.tmx")
    assert len(model.classes_) == 7 and model.inspect()["tokeniser"] == "learnt, with multiword tokens"
    assert model.predict_columns([["El", "trens"]]) == {
        "upos": [["DET", "NOUN"]],
        "feats": [["_", "Number=Plur"]],
        "lemma": [["el", "tren"]],
    }
    shown = run(
        "evaluate", folder / "m.tmx", folder / "test.conllu", "--label-column", "upos,feats,lemma"
    ).stdout
    assert "gold tokens" in shown and "from raw text" in shown and "of lemma" in shown
    assert model.update(folder / "test.conllu").tag("El sol miralo.")[0][3].text == "lo"


def test_lemmas_alone(folder):
    model = SequenceTagger(label_column="lemma").fit(folder / "train.conllu")
    assert model.predict([["El", "trens", "salta"]]) == [["el", "tren", "saltar"]]
    assert (
        model.score(folder / "test.conllu")
        == model.evaluate(folder / "test.conllu")["raw_text"]["lemma"]
        > 0.9
    )


def test_a_script_without_spaces(tmp_path):
    pick, words = random.Random(0), {"N": ["北京", "大学生", "猫"], "V": ["喜欢", "看"]}
    sentences = [[(pick.choice(words[tag]), tag) for tag in "NVN"] + [("。", "P")] for _ in range(60)]
    lines = (
        "".join(
            f"{at}\t{word}\t_\t{tag}\t_\t_\t_\t_\t_\tSpaceAfter=No\n" for at, (word, tag) in enumerate(own, 1)
        )
        for own in sentences
    )
    (tmp_path / "zh.conllu").write_text("\n".join(lines) + "\n", encoding="utf-8")
    tagged = SequenceTagger().fit(tmp_path / "zh.conllu").tag("大学生喜欢北京。猫看猫。")
    assert [[one.text for one in own] for own in tagged] == [
        ["大学生", "喜欢", "北京", "。"],
        ["猫", "看", "猫", "。"],
    ]


def test_segmentation_is_refused_where_it_cannot_apply(tmp_path):
    assert "only to a tagger" in refusal("train", "demo", "--segmentation", "spacy", "-o", tmp_path / "m")
    (tmp_path / "a.conll").write_text("dogs N\nbark V\n\n")
    assert "only from CoNLL-U that shows" in refusal(
        "train", tmp_path / "a.conll", "--segmentation", "segment", "-o", tmp_path / "m"
    )


@pytest.mark.parametrize(
    "second", ["#Arsenal beat Leeds.", "@ann won.", "« Bonjour ».", "— Yes.", '"So it is."']
)
def test_opening_marks_stay_with_their_sentence(second):
    text = f"Great win! {second}"
    assert SequenceTagger().fit([["a", "b"]], [["X", "Y"]]).tag(text)[1][0].start == text.index(second)


def test_a_hard_wrapped_file_is_ambiguous(folder, tmp_path):
    path = tmp_path / "article.txt"
    path.write_text(
        "El gat mira del mar. El sol canta del\ncamp. El perr toma del barc. El libr\nbusca del sol.\n"
    )
    message = refusal("tag", folder / "m.tmx", path)
    assert "--input-format document" in message and "--input-format lines" in message
    for form, n_sentences in (("document", 4), ("lines", 3)):
        options = ["--no-split-sentences"] * (form == "lines")
        tagged = run("tag", folder / "m.tmx", path, "--input-format", form, "--format", "conllu", *options)
        assert tagged.stdout.count("# text") == n_sentences


def test_the_language_follows_the_texts():
    def tokeniser(texts):
        return TextClassifier().fit(texts * 10, [0, 1] * 10).inspect()["tokeniser"]

    assert tokeniser(["送餐很快味道不错", "太慢了不好吃"]) == "spaCy, zh"
    assert tokeniser(["le film dont je parle est bon", "ce livre est très mauvais"]) == "spaCy, xx"
    assert tokeniser(["the film that I saw is good", "this book is very bad"]) == "spaCy, en"


def test_the_spacy_component_sets_sentences_and_lemmas_and_scores_them(folder):
    nlp = spacy.blank("xx")
    nlp.add_pipe("textmaxent", config={"model": str(folder / "m.tmx")})
    doc = nlp("El trens saltalo del pan. El pan baila del tren.")
    assert [sentence.start for sentence in doc.sents] == [0, 6]
    assert [token.lemma_ for token in doc[:4]] == ["el", "tren", "saltar", "de"]
    scores = nlp.evaluate([Example(nlp.make_doc(doc.text), doc)])
    assert scores["lemma_acc"] == scores["pos_acc"] == scores["sents_f"] == 1


def test_the_spacy_component_leaves_blocked_tokens_alone(tmp_path):
    SequenceTagger().fit([["Ann", "met", "Bob"]], [["B-PER", "O", "B-PER"]]).save(tmp_path / "m.tmx")
    nlp = spacy.blank("en")
    component = nlp.add_pipe("textmaxent", config={"model": str(tmp_path / "m.tmx")})
    doc = Doc(nlp.vocab, ["Ann", "met", "Bob"])
    doc.set_ents([], blocked=[Span(doc, 0, 1)], default="missing")
    assert [entity.text for entity in component(doc).ents] == ["Bob"] and doc[0].ent_iob_ == "B"


def test_lemmas_alone_never_show_the_inner_labels(folder, tmp_path):
    train, model = folder / "train.conllu", tmp_path / "m.tmx"
    run("train", train, "--label-column", "lemma", "-o", model)
    for shown in (run("evaluate", model, train).stdout, str(run_json("evaluate", model, train))):
        assert "recased" not in shown and "macro" not in shown
    for arguments in (
        ("train", train, "--label-column", "lemma", "--folds", 2),
        ("tag", model, "--text", "El gat", "--marginals"),
        ("tag", model, "--text", "El gat", "--n-best", 2),
        ("explain", model, "--text", "El gat"),
        ("evaluate", model, train, "--compare", model),
        ("update", model, train, "-o", tmp_path / "new.tmx"),
    ):
        assert "gives only lemmas" in refusal(*arguments)


def test_an_update_says_what_it_leaves_alone(folder, tmp_path):
    result = run("update", folder / "m.tmx", folder / "test.conllu", "-o", tmp_path / "new.tmx")
    assert "changes only the tags" in result.stderr


def sentence(*rows, text=None):
    lines = [f"{at}\t{form}\t{lemma}\t{tag}" + "\t_" * 6 for at, (form, lemma, tag) in enumerate(rows, 1)]
    return "".join(f"{line}\n" for line in [*[f"# text = {text}"] * bool(text), *lines, ""])


def test_tokens_with_spaces_are_learnt_and_lemmas_may_all_be_their_words(tmp_path):
    words = [("học sinh", "học sinh", "NOUN"), ("mua", "mua", "VERB"), ("máy tính", "máy tính", "NOUN")]
    (path := tmp_path / "vi.conllu").write_text(sentence(*words, text="học sinh mua máy tính") * 30, "utf-8")
    (tagged,) = SequenceTagger(label_column=["upos", "lemma"]).fit(path).tag("học sinh mua máy tính")
    assert [token.tag for token in tagged] == ["NOUN+học sinh", "VERB+mua", "NOUN+máy tính"]


def test_range_lines_alone_are_not_raw_text(tmp_path):
    lines = [line for line in treebank(30, 0).splitlines(True) if not line.startswith("# text")]
    (path := tmp_path / "bare.conllu").write_text("".join(lines), "utf-8")
    assert "raw_text" not in SequenceTagger().fit(path).evaluate(path)


def test_a_short_irregular_form_is_learnt_from_one_example_but_a_name_is_not_saved(tmp_path):
    odd = sentence(("Zyxwv", "Qrst", "PROPN"), ("van", "ir", "VERB"))
    (path := tmp_path / "odd.conllu").write_text(treebank(120, 0) + odd, "utf-8")
    tagger = SequenceTagger(label_column=["upos", "lemma"]).fit(path)
    name, verb = tagger.predict_columns([["Zyxwv", "van"]])["lemma"][0]
    assert verb == "ir" and name != "Qrst"


def test_a_spaced_french_quote_opens_its_sentence(tagger):
    assert [one[0].text for one in tagger.tag("Il part. « Oui, je viens. » Elle rit.")] == ["Il", "«", "Elle"]


@pytest.mark.parametrize(
    "text",
    [
        "他今天早上去了图书馆。她在那里看了很多有意\n思的书。我们下午一起去公园散步，然后回到家\n里吃饭。\n",
        "El gat mira del mar. El sol canta del\ncamp. El perr toma del barc. El libr\nbusca del "
        f"sol.\nx{'y' * 90}\n",
    ],
)
def test_wrapping_shows_without_capitals_and_beside_a_long_line(folder, tmp_path, text):
    (path := tmp_path / "article.txt").write_text(text, "utf-8")
    assert "--input-format document" in refusal("tag", folder / "m.tmx", path)
