import sys
import warnings

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import entropy

from tests.support import demo, demo_pos, extractor_for
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, load
from textmaxent.base.examples import Examples
from textmaxent.base.sparse import BinaryMatrix
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.classifying import softmax
from textmaxent.solvers.objective import count_pairs
from textmaxent.solvers.solve import SOLVERS
from textmaxent.templates.template import Training
from textmaxent.training.calibration import ScoredEvents, fit_temperature
from textmaxent.training.held_out import set_aside
from textmaxent.training.prior import informed_variances
from textmaxent.training.settings import complete_settings
from textmaxent.training.training_data import with_frequent_predicates
from textmaxent.training.training_set import extract_features

TEXTS, LABELS = demo("train")
DEV = demo("test")
BIAS_ONLY = {"features": {}}
EXACT = {"prior": "flat", "variance": 1e6, "tol": 1e-9, "max_iter": 500, "prune": 0}

pytestmark = pytest.mark.filterwarnings("ignore:.*(different labels|also in the training|fewer than)")


def test_informed_variances_follow_the_divergence_within_a_group():
    random = np.random.default_rng(0)
    matrix = csr_array(np.hstack([np.ones((200, 1)), random.random((200, 30)) < 0.1]))
    labels, weights = random.integers(0, 4, 200).astype(np.int32), random.random(200)
    found = count_pairs(BinaryMatrix(matrix.indptr, matrix.indices, 31), labels, 4, weights)
    counts = found.toarray()
    np.testing.assert_allclose(counts, matrix.T @ (np.eye(4)[labels] * weights[:, None]))
    groups, emphases = np.array([0] + [1] * 30), np.ones(2)
    variances = informed_variances(found, groups, emphases, np.array([False, False]))[1:]
    idf = 1 + np.log((1 + weights.sum()) / (1 + counts[1:].sum(axis=1)))
    ratios = informed_variances(found, groups, emphases, np.array([False, True]))[1:] / variances / idf
    np.testing.assert_allclose(ratios, ratios[0])
    overall = counts[0] / counts[0].sum()
    divergences = np.array([entropy(row + overall, overall) for row in counts[1:]])
    np.testing.assert_allclose(
        variances, divergences / np.average(divergences, weights=counts[1:].sum(axis=1))
    )


def test_emphasis_multiplies_an_entrys_variances_and_needs_the_informed_prior():
    template = {"features": {"plain": "lower", "stressed": {"of": "lower", "emphasis": 4}}}
    model = TextClassifier(template).fit(["a", "b"], [0, 1])._model
    by_rule = dict(
        zip(model.plan.rule_numbers(model.extractor.vocabulary.keys).tolist(), model.variances, strict=True)
    )
    assert by_rule[2] == pytest.approx(4 * by_rule[1])
    with pytest.raises(TextmaxentError, match="need 'prior: informed'"):
        SequenceTagger(template).fit([["a", "b"]], [[0, 1]])


def test_length_scaling_divides_by_the_root_of_the_number_of_predicates():
    texts = [["a", "p"], ["b", "q"], ["p", "q", "r", "s"], ["r", "s"]]
    fitted = TextClassifier({"features": {"w": {"of": "lower"}}}, prior="flat", length_scaling=True, prune=0)
    model = fitted.fit(texts, [0, 1, 0, 1])._model
    weights = dict(zip(model.names(), model.weights.dense(np.arange(7), 2), strict=True))
    expected = softmax(sum(weights[name] for name in ("", *"apqr"))[None] * np.sqrt(3.5 / 5))
    np.testing.assert_allclose(fitted.predict_proba([[*"apqr", "unknown"]]), expected, rtol=1e-5)


def test_the_default_variance_is_smaller_for_longer_texts(classifier):
    longer = TextClassifier().fit([f"{a} {b}" for a, b in zip(TEXTS, TEXTS[::-1], strict=True)], LABELS)
    assert longer._model.record.settings.variance < classifier._model.record.settings.variance


def test_auto_takes_the_variance_with_the_least_held_out_loss():
    record = TextClassifier("words", variance="auto").fit(TEXTS, LABELS)._model.record
    path = record.held_out.variance_path
    assert len(path) >= 3
    assert record.settings.variance == min(path, key=lambda step: step[1])[0]
    assert (record.examples, record.held_out.examples, record.held_out.source) == (400, 80, "split")
    with pytest.raises(TextmaxentError, match="at least 50"):
        TextClassifier(variance="auto").fit(TEXTS[:20], LABELS[:20])


def test_dev_data_is_judged_by_and_never_trained_on():
    fitted = TextClassifier(prune=0).fit(TEXTS, LABELS, dev=DEV)
    record, scores = fitted._model.record, fitted.evaluate(*DEV)
    assert (record.examples, record.held_out.source) == (400, "dev")
    assert (record.held_out.score, record.held_out.log_loss) == pytest.approx(
        (scores["accuracy"], scores["log_loss"])
    )
    plain = TextClassifier(prune=0, calibrate=False).fit(TEXTS, LABELS)
    assert plain.predict(DEV[0]).tolist() == fitted.predict(DEV[0]).tolist()
    assert plain.evaluate(*DEV)["log_loss"] > scores["log_loss"]


def test_early_stopping_keeps_the_best_iteration():
    settings = {"prior": "flat", "variance": 1e4, "solver": "lbfgs", "prune": 0, "tol": 0, "keep_rare": True}
    stopped = TextClassifier("words", patience=3, **settings).fit(TEXTS, LABELS, dev=DEV)
    assert (stopped.stop_reason_, stopped.converged_) == ("early", False)

    def calibrated_loss(model):
        targets = np.searchsorted(model.classes_, DEV[1])
        held = ScoredEvents(np.log(model.predict_proba(DEV[0])), targets, np.ones(len(targets)))
        return held.log_loss(*fit_temperature(held))

    losses = [
        calibrated_loss(
            TextClassifier("words", max_iter=stopped.n_iter_ + step, **settings).fit(TEXTS, LABELS)
        )
        for step in (-1, 0, 1)
    ]
    assert calibrated_loss(stopped) == pytest.approx(losses[1]) == min(losses)
    with pytest.raises(TextmaxentError, match="dev data"):
        TextClassifier(patience=2).fit(TEXTS, LABELS)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("estimator", [TextClassifier, SequenceTagger])
@pytest.mark.parametrize(
    ("weights", "class_weight", "share"),
    [
        (None, None, 3 / 4),
        ([1, 1, 0, 6], None, 1 / 4),
        (None, "balanced", 1 / 2),
        ([2, 2, 2, 1], {"b": 4}, 3 / 5),
    ],
)
def test_weights_shift_the_estimate_as_counts_would(solver, estimator, weights, class_weight, share):
    labels = ["a", "a", "a", "b"] if estimator is TextClassifier else [["a"], ["a"], ["a"], ["b"]]
    fitted = estimator(
        BIAS_ONLY, solver=solver, class_weight=class_weight, **EXACT | {"variance": 20, "tol": 1e-6}
    )
    assert np.ravel(fitted.fit([["w"]] * 4, labels, weights).predict_proba([["w"]]))[0] == pytest.approx(
        share, abs=0.01
    )


def test_a_weight_of_two_is_a_second_copy():
    settings = {"calibrate": False, "tol": 1e-7, "prune": 0}
    weighted = TextClassifier("words", **settings).fit(TEXTS, LABELS, [2] * 100 + [1] * 200 + [0] * 100)
    copied = TextClassifier("words", **settings).fit(TEXTS[:300] + TEXTS[:100], LABELS[:300] + LABELS[:100])
    np.testing.assert_allclose(weighted.predict_proba(DEV[0]), copied.predict_proba(DEV[0]), atol=2e-3)


@pytest.mark.parametrize(
    ("settings", "weights", "words"),
    [
        ({}, [1, -1], "0 or more"),
        ({}, [1], "2 examples but 1 weights"),
        ({}, [0, 0], "Every weight"),
        ({"class_weight": {"c": 2}}, None, "not a label"),
    ],
)
def test_bad_weights_are_refused(settings, weights, words):
    with pytest.raises(TextmaxentError, match=words):
        TextClassifier(**settings).fit(["x", "y"], ["a", "b"], weights)


def multi_label_data(count, seed):
    random = np.random.default_rng(seed)
    matrix = random.random((count, 3)) < [0.5, 0.3, 0.1]
    labels = [np.array(["blue", "green", "red"])[row].tolist() for row in matrix]
    return [" ".join([*names, f"noise{random.integers(20)}"]) for names in labels], labels, matrix


def test_several_labels_or_none_from_lists_or_a_matrix(tmp_path):
    (texts, labels, matrix), (new_texts, new_labels, new_matrix) = (
        multi_label_data(300, 0),
        multi_label_data(50, 1),
    )
    TextClassifier("words").fit(texts, labels).save(tmp_path / "lists.tmx")
    fitted = load(tmp_path / "lists.tmx")
    assert fitted.predict(new_texts) == new_labels
    assert fitted.predict(new_texts, min_probability=0) == [["blue", "green", "red"]] * 50
    assert fitted.evaluate(new_texts, new_labels)["micro_f1"] == 1
    TextClassifier("words").fit(texts, np.insert(matrix, 1, 0, axis=1)).save(tmp_path / "matrix.tmx")
    np.testing.assert_array_equal(
        load(tmp_path / "matrix.tmx").predict(new_texts), np.insert(new_matrix, 1, 0, axis=1)
    )


def test_each_label_of_several_is_its_own_binary_model():
    texts, labels, matrix = multi_label_data(40, 0)
    settings = EXACT | {"variance": 1, "tol": 1e-7}
    together = TextClassifier("words", class_weight={"red": 3}, **settings).fit(texts, labels)
    alone = TextClassifier("words", class_weight={True: 3}, **settings).fit(texts, matrix[:, 2])
    np.testing.assert_allclose(
        together.predict_proba(texts)[:, 2], alone.predict_proba(texts)[:, 1], atol=1e-3
    )


def test_fields_and_several_text_columns():
    rows = [{"title": a, "body": b, "shop": shop} for a, b in ("xy", "yx") for shop in ("web", "app")]
    labels = [f"{row['title']}-{row['shop']}" for row in rows]
    template = {"features": {"word": "lower", "shop": "field(shop)"}}
    assert (
        TextClassifier(template, text_column=["title", "body"]).fit(rows, labels).predict(rows).tolist()
        == labels
    )
    unequal = [(row["title"] == "x") != (row["shop"] == "web") for row in rows]
    template = {"features": {"both": "field(title) & field(shop)"}}
    assert TextClassifier(template).fit(rows, unequal).predict(rows).tolist() == unequal


def test_the_sentiment_template_keeps_a_negated_word_apart():
    texts = ["it is very good", "it is very bad", "not at all good", "not at all bad"]
    assert TextClassifier("sentiment").fit(texts, [1, 0, 0, 1]).predict(
        ["never so good", "so good"]
    ).tolist() == [0, 1]


def test_pruning_spares_a_model_whose_weights_are_all_small():
    pruned, whole = (
        TextClassifier("words", variance=1e-4, prune=size).fit(TEXTS, LABELS) for size in (None, 0)
    )
    assert np.mean(pruned.predict(DEV[0]) == whole.predict(DEV[0])) > 0.95


def test_pruning_drops_many_weights_and_changes_little(classifier):
    whole = TextClassifier(prune=0).fit(TEXTS, LABELS)
    assert len(classifier._model.weights.values) < 0.8 * len(whole._model.weights.values)
    assert np.abs(classifier.predict_proba(DEV[0]) - whole.predict_proba(DEV[0])).mean() < 0.005


@pytest.mark.parametrize(
    ("estimator", "data", "dev"),
    [(TextClassifier, demo("train"), DEV), (SequenceTagger, demo_pos("train"), demo_pos("test"))],
)
@pytest.mark.parametrize("settings", [{"max_features": 1500}, {"l1": 0.5, "prune": 0}])
def test_small_models_stay_useful(estimator, data, dev, settings):
    fitted = estimator(**settings).fit(*data)
    assert 100 < len(fitted._model.weights.values) <= settings.get("max_features", 10_000)
    assert fitted.score(*dev) > 0.65


@pytest.mark.parametrize("texts", [["", ""], ["same", "same"]])
def test_data_with_nothing_to_learn_gives_even_odds(texts):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", RuntimeWarning)
        fitted = TextClassifier().fit(texts * 40, ["a", "b"] * 40)
    np.testing.assert_allclose(fitted.predict_proba(["same", "other"]), 0.5, atol=1e-3)


def test_copies_of_a_text_do_not_flatter_the_held_out_score():
    once, thrice = (TextClassifier("words").fit(TEXTS * n, LABELS * n)._model.record.held_out for n in (1, 3))
    assert (thrice.examples, thrice.score) == (3 * once.examples, pytest.approx(once.score, abs=0.1))


def test_a_labels_only_example_is_never_held_out():
    model = TextClassifier("words").fit(TEXTS[:60], list(range(60)))._model
    assert (model.record.held_out, model.decision.temperature) == (None, 1)


@pytest.mark.filterwarnings("ignore:The update has no example")
def test_a_label_added_to_a_multi_label_model_is_not_given_to_everything():
    gifts = [
        "please gift wrap it",
        "gift wrap and a ribbon",
        "wrap it as a gift",
        "gift wrap?",
        "add gift wrap",
    ]
    fitted = TextClassifier("words").fit(TEXTS, [[label] for label in LABELS]).update(gifts, [["gifts"]] * 5)
    assert sum("gifts" in labels for labels in fitted.predict(DEV[0])) < 10
    assert all("gifts" in labels for labels in fitted.predict(gifts))


def test_classic_iis_goes_on_from_the_fit_on_a_part():
    settings = {"solver": "iis-classic", "tol": 0, "max_iter": 5}
    cold, warm = (
        TextClassifier("words", calibrate=on, **settings).fit(TEXTS, LABELS) for on in (False, True)
    )
    assert warm.objective_history_[0] < 0.9 * cold.objective_history_[0]


@pytest.mark.parametrize("settings", [{}, {"variance": "auto", "max_features": 3000}])
def test_only_held_out_texts_are_extracted_twice_and_nothing_of_streaming_runs(settings, monkeypatch):
    extracted, extract = [], FeatureExtractor.extract

    def counting(self, table, *arguments, **options):
        extracted.append(table.n_examples)
        return extract(self, table, *arguments, **options)

    monkeypatch.setattr(FeatureExtractor, "extract", counting)
    for name in ("budget", "checkpoints", "stream"):
        monkeypatch.setitem(sys.modules, f"textmaxent.training.streaming.{name}", None)
    model = TextClassifier("words", **settings).fit(TEXTS, LABELS)._model
    assert (sum(extracted), model.record.held_out.examples) == (400 + 80, 80)


def test_the_rows_without_the_held_out_ones_are_the_matrix_of_those_examples():
    extractor = extractor_for({"word": "lower", "pair": {"of": "lower@-1 & lower", "min_count": 2}})
    settings, examples = (
        complete_settings(Training(keep_rare=True), extractor.plan, has_dev=False),
        Examples({"text": TEXTS}, LABELS),
    )
    part = with_frequent_predicates(
        extract_features(extractor, examples, settings, None).without_held_out(), 1
    )
    kept, aside = set_aside(extractor, settings, examples)
    alone = extract_features(extractor, kept, settings, aside)
    np.testing.assert_array_equal(part.extractor.vocabulary.keys, alone.extractor.vocabulary.keys)
    for name in ("indptr", "indices"):
        np.testing.assert_array_equal(getattr(part.matrix, name), getattr(alone.matrix, name))
    np.testing.assert_array_equal(part.targets, alone.targets)


def test_early_stopping_is_not_misled_by_pruning():
    settings = {"solver": "gis", "patience": 2, "max_iter": 12, "tol": 0}
    assert TextClassifier("words", prune=0.5, **settings).fit(TEXTS, LABELS, dev=DEV).n_iter_ == 12


@pytest.mark.parametrize("options", [{}, {"memory_limit": "8GB"}])
def test_held_out_words_are_new_to_the_first_fit(options):
    template = {"features": {"once": "rare(1)", "word": {"of": "lower", "when": "not rare(1)"}}}
    extractor = extractor_for(template["features"])
    settings = complete_settings(Training(), extractor.plan, has_dev=False)
    kept, aside = set_aside(extractor, settings, Examples({"text": TEXTS}, LABELS))
    split = TextClassifier(template, keep_rare=True).fit(TEXTS, LABELS, **options)
    dev = (aside.inputs["text"], aside.labels)
    given = TextClassifier(template, keep_rare=True).fit(kept.inputs["text"], kept.labels, dev=dev, **options)
    assert split._model.decision.usual_familiarity == pytest.approx(
        given._model.decision.usual_familiarity, abs=0.002
    )
