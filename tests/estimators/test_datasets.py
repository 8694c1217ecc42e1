from datasets import Dataset
from datasets.fingerprint import Hasher

from tests.analysis.small_models import TEST_SENTENCES, TEST_TEXTS
from textmaxent import load


def test_map_in_two_processes_adds_predictions(classifier, tagger):
    dataset = Dataset.from_dict({"text": TEST_TEXTS[:50], "tokens": TEST_SENTENCES})
    # Predicting first leaves spaCy and the kernels loaded in the process that forks.
    expected = classifier.predict(TEST_TEXTS[:50]).tolist(), tagger.predict(TEST_SENTENCES)

    def add(batch):
        return {"label": classifier.predict(batch["text"]), "tags": tagger.predict(batch["tokens"])}

    mapped = dataset.map(add, batched=True, batch_size=10, num_proc=2)
    assert (list(mapped["label"]), list(mapped["tags"])) == expected


def test_the_cache_knows_one_model_from_another(classifier_path):
    model = load(classifier_path)
    fingerprint = Hasher.hash(model)
    model.predict(["hello"])
    assert Hasher.hash(model) == Hasher.hash(load(classifier_path)) == fingerprint
    assert Hasher.hash(model.update(TEST_TEXTS[:8], model.classes_)) != fingerprint
