"""The report in a real browser, where a page of the test's own frames it and uses its controls."""

import html
import json
import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.analysis.small_models import LABELS, TEST_LABELS, TEST_TEXTS, TEXTS, label_lists
from tests.support import refusal, run, run_json
from textmaxent import TextClassifier
from textmaxent.analysis.explaining import report

FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
MORE_FLAGS = "--disable-component-update --disable-sync --window-size=1440,900 --dump-dom"
DRIVER = """<!DOCTYPE html><link rel="icon" href="data:,"><pre id="found"></pre>
<script>
function use(frame) {
  const page = frame.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
  const shown = () => all(".error").filter((error) => error.offsetHeight).map((error) => error.innerText);
  const chooser = page.getElementById("label"), found = {everything: shown(), byLabel: {}};
  found.tags = [...new Set(all("*").map((element) => element.localName))];
  found.scripts = all("script").length;
  found.overflows = page.documentElement.scrollWidth > page.documentElement.clientWidth;
  found.matrix = all(".matrix tbody tr").map((row) => [...row.cells].slice(1).map((td) => +td.textContent));
  found.curves = all("svg polyline").map((line) => line.points.length);
  for (const option of [...chooser.options].slice(1)) {
    chooser.value = option.value;
    chooser.dispatchEvent(new Event("change"));
    found.byLabel[option.text] = shown().length;
  }
  const cell = page.querySelector("td[data-predicted]");
  cell.click();
  found.cell = [+cell.textContent, shown().length, +page.getElementById("shown").textContent];
  page.getElementById("everything").click();
  found.again = shown().length;
  document.getElementById("found").textContent = JSON.stringify(found);
}
</script>
<iframe src="report.html" width="1400" height="800" onload="use(this)"></iframe>"""


@pytest.fixture
def browse(tmp_path):
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    requested = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requested.append(self.path)

    def use_the_report():
        (tmp_path / "driver.html").write_text(DRIVER)
        as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        flags = [*FLAGS.split(), *MORE_FLAGS.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
        address = f"http://127.0.0.1:{server.server_port}/driver.html"
        dom = subprocess.run([chromium, *flags, address], capture_output=True, timeout=120, check=True).stdout
        assert requested == ["/driver.html", "/report.html"]
        return json.loads(
            html.unescape(re.search(r'<pre id="found">(.*?)</pre>', dom.decode(), re.DOTALL)[1])
        )

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield use_the_report
        server.shutdown()


def test_77_labels_some_of_them_markup(browse, tmp_path):
    nasty = ["<script>document.body.remove()</script>", '"><img src=x>', "</select></style><u>", "{{ 1 }}"]
    labels = [*nasty, *(f"a_rather_long_name_for_intent_number_{n}" for n in range(73))]
    texts = [[f"w{n}", labels[n % 4]] for n in range(77)]
    model = TextClassifier({"features": {nasty[1]: "text"}}, keep_rare=True).fit(texts, labels)
    gold = labels + labels[1:11] + ["<i>unseen</i>"]
    scores = model.evaluate(texts + texts[:11], gold, report=tmp_path / "report.html")
    found = browse()
    assert found["scripts"] == 1 and not {"img", "u", "i"} & set(found["tags"])
    assert not found["overflows"]
    assert sum(map(sum, found["matrix"])) == len(gold)
    assert (
        sum(row[at] for at, row in enumerate(found["matrix"])) == round(scores["accuracy"] * len(gold)) == 77
    )
    assert len(found["everything"]) == found["again"] == 11
    assert any(nasty[0] in error and nasty[1] in error for error in found["everything"])
    assert [found["byLabel"][label] for label in (labels[0], labels[1], labels[50], gold[-1])] == [1, 2, 0, 1]
    assert found["cell"] == [1, 1, 1]
    assert found["curves"][0] == model.n_iter_ and found["curves"][1] >= 1


def test_a_tagger(browse, tagger_path, tmp_path):
    scores = run_json("evaluate", tagger_path, "demo-pos", "--report", tmp_path / "report.html")
    found = browse()
    assert len(found["everything"]) == round((1 - scores["accuracy"]) * scores["tokens"])
    assert len(set(found["cell"])) == 1
    confidences = [float(re.search(r"\(([\d.]+) over all", error)[1]) for error in found["everything"]]
    assert confidences == sorted(confidences, reverse=True)


def test_lists_of_labels(tmp_path):
    model = TextClassifier("words").fit(TEXTS, label_lists(TEXTS, LABELS))
    gold = [["unseen"], [], *label_lists(TEST_TEXTS, TEST_LABELS)[2:]]
    scores = model.evaluate(TEST_TEXTS, gold, report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert page.count('class="error"') == round((1 - scores["accuracy"]) * len(gold))
    assert "micro F1" in page and "no label" in page


def test_no_errors_at_all(tmp_path):
    model = TextClassifier("words", max_iter=1, tol=0).fit(["a", "b"], [0, 1])
    model.evaluate(["a", "b"], [0, 1], report=tmp_path / "r.html")
    assert "of 0 errors" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_with_too_many_errors_every_confusion_still_has_one(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_MAX_ERRORS", 8)
    model = TextClassifier("words").fit(["a", "b", "c"], ["a", "b", "c"])
    model.evaluate(["a"] * 50 + ["b c"], ["b"] * 50 + ["c"], report=tmp_path / "r.html")
    pairs = re.findall(
        r'class="error" data-gold="(\d)" data-predicted="(\d)"', (tmp_path / "r.html").read_text("utf-8")
    )
    assert pairs == [("1", "0")] * 7 + [("2", "1")]


def test_the_page_names_nothing_outside_itself(classifier_path, tmp_path):
    run("evaluate", classifier_path, "demo", "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:href|src)="([^"]*)"', page))
    assert str(tmp_path.parent) not in page
    assert "does not exist" in refusal(
        "evaluate", classifier_path, "demo", "--report", tmp_path / "no" / "r.html"
    )
