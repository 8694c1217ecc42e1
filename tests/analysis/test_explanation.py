import json
import os
from html.parser import HTMLParser

import numpy as np
import pytest

from tests.analysis.small_models import (
    LABELS,
    SENTENCES,
    TAGS,
    TEST_SENTENCES,
    TEST_TEXTS,
    TEXTS,
    label_lists,
)
from tests.support import refusal, run, run_json, run_process
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError
from textmaxent.analysis.metrics.predictions import predict_labelled
from textmaxent.base.examples import Examples
from textmaxent.templates.loading import load_template


def assert_sums(found):
    assert sum(part.weight for part in found.contributions) == pytest.approx(found.score, abs=1e-9)
    if found.runner_up is not None:
        others = sum(part.runner_up_weight for part in found.contributions)
        assert others == pytest.approx(found.runner_up.score, abs=1e-9)


def test_contributions_sum_to_the_scores_that_made_the_prediction(classifier):
    decision = classifier._model.decision
    assert decision.temperature != 1 and decision.reference_mass
    texts = [*TEST_TEXTS[:30], "", "qqqq", "order order order"]
    for text, shares in zip(texts, classifier.predict_proba(texts), strict=True):
        found = classifier.explain(text)
        assert_sums(found)
        best, second = np.argsort(-shares)[:2]
        assert [found.label, found.runner_up.label] == classifier.classes_[[best, second]].tolist()
        assert found.probability == pytest.approx(shares[best])
        assert found.score - found.runner_up.score == pytest.approx(np.log(shares[best] / shares[second]))


def test_each_contribution_is_traced_to_its_template_and_words(classifier):
    found = classifier.explain("Refund my order , my ORDER")
    parts = {(part.template, part.value): part for part in found.contributions}
    assert parts["word", "order"].words == ("order", "ORDER")
    assert parts["pair", "my order"].tokens == (1, 2, 4, 5)
    assert (parts["piece", "efun"].expression, parts["piece", "efun"].words) == ("chars(4)", ("Refund",))
    lead = found.score - found.runner_up.score
    assert sum(token.lead for token in found.tokens) == pytest.approx(lead - parts["bias", ""].lead)


def test_any_two_labels_can_be_set_against_each_other(classifier):
    found = classifier.explain("where is my parcel", label="billing")
    assert (found.label, found.runner_up.label) == ("billing", "delivery")
    assert classifier.explain("where is my parcel", against="faulty").runner_up.label == "faulty"
    with pytest.raises(TextmaxentError, match="Did you mean 'billing'"):
        classifier.explain("hello", label="biling")
    with pytest.raises(TextmaxentError, match="being explained"):
        classifier.explain("hello", label="billing", against="billing")


def test_several_columns_and_fields(tmp_path):
    rows = [
        {"title": "red hat", "body": "a cat", "shop": "north", "label": "x"},
        {"title": "a cat", "body": "red hat", "shop": "south", "label": "y"},
    ]
    template = {"features": {"word": "lower", "shop": "field(shop)"}}
    model = TextClassifier(template, text_column=["title", "body"], prune=0).fit(rows)
    found = model.explain(rows[0])
    assert_sums(found)
    assert [(token.column, token.text) for token in found.tokens][1:3] == [("title", "hat"), ("body", "a")]
    traced = {(part.expression, part.value): part.tokens for part in found.contributions}
    assert (traced["body: lower", "cat"], traced["field(shop)", "north"]) == ((3,), ())
    model.save(tmp_path / "m.tmx")
    typed = [
        "explain",
        tmp_path / "m.tmx",
        "--text",
        "red hat",
        "--field",
        "body=a cat",
        "--field",
        "shop=north",
    ]
    assert run_json(*typed) == found.to_dict()
    assert run(*typed).stdout.startswith("title: red hat\nbody: a cat\n")


def test_a_multi_label_score_includes_its_offset(tmp_path):
    model = TextClassifier("words").fit(TEXTS, label_lists(TEXTS, LABELS))
    assert model._model.decision.offset
    text = "Where is my parcel?"
    for label, share in zip(model.classes_, model.predict_proba([text])[0], strict=True):
        found = model.explain(text, label=label)
        assert_sums(found)
        assert found.probability == pytest.approx(share) == pytest.approx(1 / (1 + np.exp(-found.score)))
        assert (found.probability >= found.threshold) == (label in model.predict([text])[0])
    assert f"(threshold {found.threshold:.3f})" in found._repr_html_()
    model.save(tmp_path / "m.tmx")
    assert "so it is given" in run("explain", tmp_path / "m.tmx", "--text", text).stdout


def test_a_tokens_contributions_sum_to_its_score_given_its_history():
    features = {"word": "lower@-1..1", "ending": "suffix(2)", "history": "label@-2 & label@-1"}
    model = SequenceTagger({"features": features}, calibrate=True).fit(SENTENCES, TAGS)
    for words in TEST_SENTENCES[:5]:
        (tags,), (marginals,) = model.predict([words]), model.predict_proba([words])
        losses = predict_labelled(
            model._model, Examples({model._model.schema.texts[0]: [words]}, [tags])
        ).losses
        for at, tag in enumerate(tags):
            found = model.explain(words, at)
            assert_sums(found)
            assert (found.label, list(found.history)) == (tag, tags[max(at - 2, 0) : at])
            assert found.probability == pytest.approx(np.exp(-losses[at]))
            assert found.marginal == pytest.approx(marginals[at, model.classes_.tolist().index(tag)])
        assert model.explain(words).marginal == min(
            model.explain(words, at).marginal for at in range(len(words))
        )


def test_tokens_of_raw_text_are_counted_across_sentences(tagger, tagger_path):
    text = "They sleep. The book is new."
    found = run_json("explain", tagger_path, "--text", text, "--token", 4)
    assert found == tagger.explain(text, 4).to_dict()
    assert [token["tag"] for token in found["tokens"]] == [
        t.tag for tokens in tagger.tag(text) for t in tokens
    ]
    assert found["score"] == tagger.explain(["The", "book", "is", "new", "."], 1).score
    (history,) = [part for part in found["contributions"] if part["template"] == "history"]
    assert (history["value"], history["tokens"]) == ("DET", [3])
    assert tagger.explain(text, 3).history == ()
    assert "[book/NOUN]" in run("explain", tagger_path, "--text", text, "--token", 4).stdout


def test_json_has_the_documented_shape(classifier_path):
    found = run_json("explain", classifier_path, "--text", "I was charged twice")
    assert found["label"] == "billing" and 0.5 < found["probability"] < 1
    entries = {"bias", *load_template("text").features}
    assert {"bias", "word", "piece"} <= {part["template"] for part in found["contributions"]} <= entries
    assert all(isinstance(part["value"], str) for part in found["contributions"])
    assert sum(part["weight"] for part in found["contributions"]) == pytest.approx(found["score"], abs=1e-9)


def test_users_text_stays_text(tmp_path):
    nasty = ["<script>alert(1)</script>", "[red]x[/red]", "\x1b[31m", '"><img src=x>']
    model = TextClassifier({"features": {nasty[0]: "text"}}, keep_rare=True)
    model.fit([nasty[:3], nasty[3:]], [nasty[0], nasty[2]])
    found, tags = model.explain(nasty), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(found._repr_html_())
    assert "bdi" in tags and not {"script", "img"} & set(tags)
    assert "\x1b" not in repr(found)
    json.dumps(found.to_dict())
    model.save(tmp_path / "m.tmx")
    for command in (
        ["explain", tmp_path / "m.tmx", "--text", " ".join(nasty)],
        ["inspect", tmp_path / "m.tmx"],
    ):
        shown = run(*command).stdout
        assert "\x1b" not in shown and "\\x1b[31m" in shown and "red]x[/red" in shown.replace(" ", "")


def test_words_are_coloured_on_a_terminal(classifier_path):
    terminal = {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": ""}
    done = run_process("explain", classifier_path, "--text", "I was charged twice", env=os.environ | terminal)
    assert b"\x1b[1;94mcharged\x1b[0m" in done.stdout


def test_mistakes_are_named(classifier_path, tagger_path):
    assert "--text" in refusal("explain", classifier_path)
    assert "only to a tagger" in refusal("explain", classifier_path, "--text", "hi", "--token", 0)
    assert "Leave out --top" in refusal("explain", classifier_path, "--text", "hi", "--json", "--top", 3)
    assert "from 0 to 1" in refusal("explain", tagger_path, "--text", "Hi there", "--token", 2)
    assert "no tokens" in refusal("explain", tagger_path, "--text", " ")
