import pickle
import tracemalloc

import numpy as np
import psutil
import pytest

from benchmarks.products import product_titles
from tests.streaming.helpers import SENTENCES, TEXTS, assert_same_model, trained
from tests.support import demo, demo_pos, refusal, run_json
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, TextmaxentWarning
from textmaxent.base.examples import Examples
from textmaxent.templates.template import Training
from textmaxent.training.memory import BASE_BYTES
from textmaxent.training.streaming import budget, sampling
from textmaxent.training.streaming.budget import parse_size
from textmaxent.training.streaming.sampling import HeldOutSample, merge_held_out
from textmaxent.training.streaming.store import Store

EXACT = {"tol": 1e-6, "max_iter": 500, "prune": 0}


def test_a_store_keeps_its_order_across_memory_and_disk():
    items = [
        (f"item {size}", np.arange(size), np.ones((size, 3), bool)) for size in (5, 900, 0, 70_000, 1, 0)
    ]
    store = Store(1000, items)
    assert 0 < store.bytes_in_memory <= 1000 < store.bytes_on_disk
    for kept in (store, store, pickle.loads(pickle.dumps(store))):
        np.testing.assert_equal(list(kept), items)
    assert all(array.flags.writeable and array.flags.aligned for _, array, _ in store)


def test_what_is_on_disk_takes_no_memory_even_once_it_is_read():
    before = psutil.Process().memory_info().rss
    store = Store(0, (np.ones(500_000) for _ in range(50)))
    assert sum(array.sum() for array in store) == 25_000_000
    assert psutil.Process().memory_info().rss - before < store.bytes_on_disk / 4


def test_a_full_disk_is_named(monkeypatch):
    def full(**_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("tempfile.TemporaryFile", full)
    with pytest.raises(TextmaxentError, match=r"No space left.*TMPDIR"):
        Store(0, [np.ones(3)])


def test_a_sample_is_bounded_even_and_loses_nothing():
    sample, released = sampling.Sample(max_examples=100), []
    for start in range(0, 5000, 130):
        numbers = list(range(start, start + 130))
        released += sample.offer(Examples({"text": ["word"] * 130}, numbers))
    kept = np.array(sample.examples.labels)
    assert 30 <= len(kept) <= 100
    assert 0.3 < np.mean(kept < 2535) < 0.7 and 0.3 < np.mean(kept % 2) < 0.7
    assert sorted(Examples.join([*released, sample.examples]).labels) == list(range(5070))


@pytest.mark.parametrize("n_workers", [1, 2])
def test_no_copy_of_a_held_out_text_is_trained_on(monkeypatch, n_workers):
    monkeypatch.setattr("textmaxent.training.streaming.sampling.MAX_HELD_OUT", 20)
    numbers = np.random.default_rng(0).integers(1500, size=(30, 100))
    batches = [Examples({"text": [f"text {n}" for n in row]}, (row % 2).tolist()) for row in numbers]
    parts = [HeldOutSample(100) for _ in range(n_workers)]
    if n_workers == 1:
        kept = list(parts[0].hold_out_of_corpus(batches))
    else:
        kept = [*parts[0].hold_out_by_hash(batches[:3]), *parts[1].hold_out_by_hash(batches[3:])]
        assert parts[0].rate > parts[1].rate
    held, released = merge_held_out(parts, [0, 1], Training())
    taught = Examples.join([*kept, released])
    assert 30 <= len(held) <= 100 * n_workers and len(held) + len(taught) == 3000
    assert not set(held.inputs["text"]) & set(taught.inputs["text"])
    assert set(merge_held_out(parts, [0], Training())[0].labels) == {0}


def test_too_little_to_hold_out_is_treated_as_in_memory(tight):
    texts, labels = demo("train")[0][:60], ["a"] * 10 + [f"label {number}" for number in range(50)]
    record = TextClassifier("words").fit(texts, labels, memory_limit=tight)._model.record
    assert (record.examples, record.held_out) == (60, None)
    with pytest.raises(TextmaxentError, match="more different examples"):
        TextClassifier("words", variance="auto").fit(texts, labels, memory_limit=tight)


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (TEXTS, {}),
        (TEXTS, {"min_count": 3, "class_weight": "balanced", "solver": "lbfgs", "template": "words"}),
        (TEXTS, {"pairs": "seen", "prior": "flat", "template": "topic"}),
        (SENTENCES, {"tag_dictionary": 2, "template": "ratnaparkhi"}),
    ],
)
def test_training_from_disk_gives_the_model_of_training_in_memory(tight, data, settings):
    limit = parse_size(tight)
    assert_same_model(
        trained(data, memory_limit=limit, **settings, **EXACT), trained(data, **settings, **EXACT)
    )


def test_generators_of_texts_label_lists_and_weights_are_read_once(tight):
    texts, labels = demo("train")
    lists = [
        [label, "long"] if len(text) > 60 else [label] for text, label in zip(texts, labels, strict=True)
    ]
    weights = [number % 3 for number in range(len(texts))]
    ours, theirs = (TextClassifier("words", class_weight="balanced", **EXACT) for _ in range(2))
    ours.fit(iter(texts), iter(lists), iter(weights), memory_limit=tight)
    assert_same_model(ours._model, theirs.fit(texts, lists, weights)._model)
    assert ours._model.record.held_out.metric == "micro_f1"


def test_examples_with_no_label_beside_ones_with_several(tight):
    texts, labels = demo("train")
    lists = [[label, "odd"] if number % 2 else [] for number, label in enumerate(labels)]
    for options in ({}, {"memory_limit": tight}):
        estimator = TextClassifier("words", calibrate=False).fit(texts, lists, **options)
        assert np.isfinite(estimator._model.variances).all() and estimator.converged_


def test_a_model_with_no_weights_is_warned_of(tight):
    with pytest.warns(TextmaxentWarning, match="no weight left"):
        TextClassifier("words", calibrate=False, prune=99).fit(TEXTS, memory_limit=tight)


def test_a_streaming_dataset_and_a_generator_of_rows(tight):
    import datasets

    tokens, tags = demo_pos("train")
    dataset = datasets.Dataset.from_dict({"tokens": tokens, "tags": tags})
    expected = SequenceTagger(**EXACT).fit(tokens, tags)._model
    for data in (dataset.to_iterable_dataset(num_shards=3), iter(dataset)):
        assert_same_model(SequenceTagger(**EXACT).fit(data, memory_limit=tight)._model, expected)


def test_dev_data_chooses_and_stops_and_is_sampled(tight, monkeypatch):
    monkeypatch.setattr(sampling.Sample.__init__, "__defaults__", (60, 10**6))
    estimator = TextClassifier("words", variance="auto", patience=2, max_features=900)
    with pytest.warns(TextmaxentWarning, match="101 dev examples, a random sample of"):
        estimator.fit(*demo("train"), dev=tuple(map(iter, demo("test"))), memory_limit=tight)
    record = estimator._model.record
    assert (record.held_out.source, record.examples) == ("dev", 400)
    assert 30 <= record.held_out.examples <= 60
    assert len(record.held_out.variance_path) > 1
    assert len(estimator._model.weights.values) <= 900
    assert estimator.score(*demo("test")) > 0.5


def test_memory_does_not_follow_the_corpus_or_its_rare_predicates(tight):
    def peak(n_texts):
        texts = (
            [f"w{number}x{place}" for place in range(30)] + ["ab"[number % 2]] * 2
            for number in range(n_texts)
        )
        estimator = TextClassifier("words", min_count=2, calibrate=False, max_iter=2, tol=0)
        tracemalloc.start()
        estimator.fit(texts, ("ab"[number % 2] for number in range(n_texts)), memory_limit=tight)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert sum(estimator._model.record.predicates.values()) == 5
        return found

    peak(100)
    assert peak(1200) < 1.5 * peak(300)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", "b"] * 60, "more examples than labels, which end after 120"),
        (["a", "b"] * 101, "200 examples but 202 labels"),
        (["a", "b"] * 45 + [["a"]] * 110, "holds a list"),
        (["a"] * 200, "at least two"),
        (None, "labels are missing"),
    ],
)
def test_faults_in_a_stream_are_named(tight, labels, message):
    with pytest.raises(TextmaxentError, match=message):
        TextClassifier().fit(iter(["some text"] * 200), labels, memory_limit=tight)


def test_sizes():
    assert list(map(parse_size, ["2GB", " 1.5 g", "800mb", "1GiB", 5000])) == [2e9, 1.5e9, 8e8, 2**30, 5000]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--memory-limit 2", "a size such as 2GB"),
        ("--memory-limit 0GB", "a size such as 2GB"),
        pytest.param(f"--memory-limit {10**400}GB", "a size such as 2GB", id="endless"),
        ("--dry-run --class-weight nope=2", "not a label"),
        ("--memory-limit 50MB", "too low"),
        ("--memory-limit 99GB --solver dual", "These can: iis, lbfgs."),
        ("--memory-limit 99GB --solver iis-classic", "These can: iis, lbfgs."),
        ("--workers 2 --solver gis", "These can: iis, lbfgs, iis-classic."),
        ("--memory-limit 99GB --l1 1", "L1"),
        ("--memory-limit 99GB --folds 3", "--folds"),
        ("--workers 0", "from 1 to"),
        ("--workers 2 --scheduler 127.0.0.1:9", "one or the other"),
        ("--resume", "needs --checkpoint"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, options, message):
    assert message in refusal("train", TEXTS, "-o", tmp_path / "m.tmx", *options.split())


def test_weights_beyond_the_limit_are_refused_with_their_template(tmp_path, monkeypatch):
    monkeypatch.setattr("textmaxent.training.streaming.stream.solver_room", lambda limit: 1_000_000)
    message = refusal("train", TEXTS, "-o", tmp_path / "m.tmx", "--memory-limit", "99GB")
    assert "1.0 MB to spare" in message and "'piece'" in message


def test_a_limit_that_only_the_part_fits_is_refused_before_any_fit(monkeypatch):
    def fail_in_a_fit(stage, progress):
        assert not stage.startswith("training")

    whole = run_json("train", TEXTS, "--dry-run", "--solver", "lbfgs")["least_memory_limit"] - BASE_BYTES
    monkeypatch.setattr("textmaxent.training.streaming.stream.solver_room", lambda limit: whole - 1)
    with pytest.raises(TextmaxentError, match="to spare"):
        trained(TEXTS, solver="lbfgs", memory_limit=parse_size("99GB"), observe=fail_in_a_fit)


@pytest.fixture
def titles(tmp_path):
    """So many labels that only the pairs that matter are trained."""
    rows = map(",".join, zip(*product_titles(1500, 200), strict=True))
    (tmp_path / "titles.csv").write_text("text,label\n" + "\n".join(rows))
    return tmp_path / "titles.csv"


def test_many_labels_from_disk_come_near_the_model_in_memory(tight, titles):
    settings = {"calibrate": False, "keep_rare": True}
    ours, theirs = (trained(titles, memory_limit=one, **settings) for one in (parse_size(tight), None))
    n_pairs = sum(ours.record.predicates.values()) * len(ours.labels)
    assert max(ours.record.trained_features, theirs.record.trained_features) < n_pairs / 2
    assert ours.record.objective_history[-1] == pytest.approx(theirs.record.objective_history[-1], rel=0.02)


def test_a_limit_with_room_for_training_in_memory_gives_that_model(titles, monkeypatch):
    forecast = run_json("train", titles, "--dry-run")
    assert forecast["least_memory_limit"] <= forecast["memory_bytes"]
    monkeypatch.setattr(budget, "resident_bytes", lambda: BASE_BYTES - budget.LIBRARY_BYTES)
    monkeypatch.setattr("textmaxent.training.streaming.stream.check_limit", lambda *_: None)
    limited = trained(titles, memory_limit=forecast["memory_bytes"])
    assert_same_model(limited, trained(titles))


def test_a_dry_run_of_a_small_corpus_is_exact_and_saves_nothing(tmp_path):
    path = tmp_path / "m.tmx"
    forecast = run_json("train", TEXTS, "-o", path, "--dry-run", "--workers", 3)
    assert not path.exists()
    real = run_json("train", TEXTS, "-o", path)
    assert all(forecast[key] == real[key] for key in ("examples", "events", "labels", "predicates"))
    assert forecast["model_bytes"] == pytest.approx(path.stat().st_size, rel=0.3)
    assert forecast["bytes_per_pass"] == 3 * 8 * real["trained_features"]


def test_a_dry_run_forecasts_what_is_needed_and_not_the_limit(titles):
    command = ("train", titles, "--keep-rare", "--dry-run", "--workers", 2)
    forecast = run_json(*command, "--memory-limit", "301MB")
    assert forecast["memory_bytes"] == forecast["least_memory_limit"] > 301e6 and forecast["shortfall"]
    assert forecast["memory_bytes"] < run_json(*command)["memory_bytes"]


def test_a_dry_run_promises_nothing_that_training_would_refuse(tmp_path):
    options = ("-t", "words", "--dry-run")
    assert run_json("train", TEXTS, *options, "--solver", "lbfgs", "--l1", 1)["least_memory_limit"] is None
    (tmp_path / "few.csv").write_text("text,label\ngood,a\nbad,b\n")
    assert "at least 50" in refusal("train", tmp_path / "few.csv", *options, "--variance", "auto")


def test_a_dry_run_extrapolates_from_a_sample(corpora, monkeypatch):
    data = corpora / "trec" / "train.csv"
    whole = run_json("train", data, "-t", "words", "--dry-run")
    monkeypatch.setattr("textmaxent.training.streaming.forecast._SAMPLED_CHARACTERS", 25_000)
    forecast = run_json("train", data, "-t", "words", "--dry-run")
    assert forecast["sampled_examples"] < whole["sampled_examples"] / 10
    assert forecast["predicates_per_template"] == pytest.approx(whole["predicates_per_template"], rel=0.3)
    assert forecast["firings"] == pytest.approx(whole["firings"], rel=0.1)
