"""The analyses of a model with many labels."""

import re

import pytest

from benchmarks.products import product_titles
from textmaxent import TextClassifier, induce
from textmaxent.analysis.explaining import report
from textmaxent.base.errors import TextmaxentError

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.base.errors.TextmaxentWarning")

WORDS = {"features": {"word": "lower"}}
TITLES, LABELS = product_titles(200, 20)
NEW_TITLES, NEW_LABELS = product_titles(40, 20, seed=1)


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_report_is_the_same_from_a_few_rows_at_a_time(multi_label, tmp_path, monkeypatch):
    old, new = ([[label] for label in one] if multi_label else one for one in (LABELS, NEW_LABELS))
    model = TextClassifier(WORDS).fit(TITLES, old)

    def page():
        model.evaluate(NEW_TITLES, new, report=tmp_path / "page.html")
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    whole = page()
    monkeypatch.setattr("textmaxent.base.arrays.MAX_SLICE_CELLS", 50)
    assert page() == whole


def test_a_report_lists_features_only_for_the_labels_of_its_matrix(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_MAX_LABELS_IN_MATRIX", 5)
    TextClassifier(WORDS).fit(TITLES, LABELS).evaluate(NEW_TITLES, NEW_LABELS, report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    listed = re.findall(r'<div data-label="(\d+)"><h3>', page)
    assert len(listed) == 5
    assert listed == re.findall(r'<tr data-gold="(\d+)">', page)


def test_induction_is_refused_if_its_scores_do_not_fit(monkeypatch):
    monkeypatch.setattr("textmaxent.analysis.experiments.induction.cross_fitting.free_bytes", lambda: 10_000)
    with pytest.raises(TextmaxentError, match=r"200 events × 20 labels.*a sample"):
        induce(TextClassifier(WORDS), TITLES, LABELS)
