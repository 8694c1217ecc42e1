import pickle
import shutil
import subprocess
import sys

import pytest
import spacy
from spacy.tokens import DocBin, Token

from tests.analysis.small_models import SENTENCES, SMALL_TAGGER, TAGS, TEST_TEXTS, noun_chunks
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, load
from textmaxent.sequence.spans import find_spans

TEXT = "The old dog sleeps.  She reads\na book.\n\nThey left"


def pipeline(path, nlp=None, name="textmaxent", **config):
    nlp = nlp or spacy.blank("en")
    nlp.add_pipe("textmaxent", name, config={"model": str(path), **config})
    return nlp


@pytest.fixture(scope="module")
def chunker_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "chunker.tmx"
    SequenceTagger(SMALL_TAGGER).fit(SENTENCES, noun_chunks(TAGS)).save(path)
    return path


def test_a_classifier_sets_cats(classifier, classifier_path):
    texts = [*TEST_TEXTS[:20], "", "two  spaces\n"]
    docs = list(pipeline(classifier_path).pipe(texts, batch_size=7))
    assert list(docs[0].cats) == classifier.classes_.tolist()
    assert [list(doc.cats.values()) for doc in docs] == classifier.predict_proba(texts).tolist()


@pytest.mark.parametrize(("config", "attribute"), [({}, "pos_"), ({"target": "tag"}, "tag_")])
def test_a_tagger_sets_what_tag_gives(config, attribute, tagger, tagger_path):
    nlp = pipeline(tagger_path, **config)
    found = [(token.text, getattr(token, attribute)) for token in nlp(TEXT) if not token.is_space]
    assert found == [(token.text, token.tag) for sentence in tagger.tag(TEXT) for token in sentence]
    assert [len(doc) for doc in nlp.pipe(["", " "])] == [0, 1]


def test_the_documents_own_sentences_are_kept(tagger, tagger_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer", config={"punct_chars": [";"]})
    doc = pipeline(tagger_path, nlp)("They can ; book. A flight")
    expected = tagger.predict([["They", "can", ";"], ["book", ".", "A", "flight"]])
    assert [[token.pos_ for token in sentence] for sentence in doc.sents] == expected


def test_span_tags_become_entities_beside_earlier_ones(chunker_path):
    tags = [token.tag_ for token in pipeline(chunker_path, target="tag")(TEXT)]
    found = [(entity.label_, entity.start, entity.end) for entity in pipeline(chunker_path)(TEXT).ents]
    assert found == find_spans(tags) and len(found) > 1
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "PET", "pattern": "dog"}])
    entities = [(entity.text, entity.label_) for entity in pipeline(chunker_path, nlp)(TEXT).ents]
    assert ("dog", "PET") in entities and ("a book", "NP") in entities


@pytest.mark.parametrize(
    ("config", "key"), [({"target": "spans"}, "sc"), ({"spans_key": "chunks"}, "chunks")]
)
def test_a_span_group_has_scores_and_leaves_entities_alone(config, key, chunker_path, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "PET", "pattern": "dog"}])
    pipeline(chunker_path, nlp, **config).to_disk(tmp_path)
    text = TEXT + ". I CAN'T see the old dog."
    docs = DocBin(docs=spacy.load(tmp_path).pipe([text, ""]))
    doc, empty = DocBin().from_bytes(docs.to_bytes()).get_docs(nlp.vocab)
    found = zip(doc.spans[key], doc.spans[key].attrs["scores"], strict=True)
    (expected,) = load(chunker_path).spans([text])
    assert [(span.text, span.label_, span.start_char, span.end_char, p) for span, p in found] == expected
    assert expected[-1].text == "the old dog" and [entity.text for entity in doc.ents] == ["dog", "dog"]
    assert len(empty.spans[key]) == len(empty.spans[key].attrs["scores"]) == 0


def test_a_feats_model_sets_morph_and_leaves_the_tag(tagger_path, tmp_path):
    feats = ["Case=Nom|Number=Sing", "Tense=Pres", "_"]
    SequenceTagger(SMALL_TAGGER).fit([["She", "reads", "."]] * 5, [feats] * 5).save(tmp_path / "m.tmx")
    first = pipeline(tagger_path, target="tag")
    tags = [token.tag_ for token in first("She reads.")]
    doc = pipeline(tmp_path / "m.tmx", first, "feats")("She reads.")
    assert [str(token.morph) for token in doc] == [*feats[:2], ""]
    assert doc[0].morph.get("Case") == ["Nom"] and [token.tag_ for token in doc] == tags
    assert [token.tag_ for token in pipeline(tmp_path / "m.tmx", target="tag")("She reads.")] == feats


def test_one_tagger_feeds_anothers_token_column(tagger_path, tmp_path):
    rows = {"tokens": SENTENCES, "upos": TAGS, "chunks": noun_chunks(TAGS)}
    template = {"features": {"tag": "column(upos)@-1..0"}}
    SequenceTagger(template, label_column="chunks").fit(rows).save(tmp_path / "m.tmx")
    nlp = pipeline(tmp_path / "m.tmx", pipeline(tagger_path), "chunker", columns={"upos": "pos_"})
    assert [entity.text for entity in nlp("She reads a book.").ents] == ["a book"]
    with pytest.raises(TextmaxentError, match="token column 'upos'"):
        pipeline(tmp_path / "m.tmx")("Hello")


def test_a_template_reads_the_documents_extensions(tmp_path):
    Token.set_extension("marked", default=False)
    try:
        nlp = spacy.blank("en")
        doc = nlp("a a a")
        doc[1]._.marked = True
        template = {"features": {"mark": "ext(marked)"}}
        SequenceTagger(template).fit([doc] * 5, [["plain", "hit", "plain"]] * 5).save(tmp_path / "m.tmx")
        doc = nlp("b b . b b")
        doc[4]._.marked = True
        assert [token.i for token in pipeline(tmp_path / "m.tmx", nlp)(doc) if token.tag_ == "hit"] == [4]
    finally:
        Token.remove_extension("marked")


def test_a_saved_pipeline_needs_no_model_file_and_no_import(classifier_path, tagger_path, tmp_path):
    nlp = pipeline(shutil.copy(classifier_path, tmp_path / "a.tmx"))
    pipeline(shutil.copy(tagger_path, tmp_path / "b.tmx"), nlp, "pos", target="tag")
    expected = nlp(TEXT).to_json()
    nlp.to_disk(tmp_path / "saved")
    (tmp_path / "a.tmx").unlink()
    shutil.copy(classifier_path, tmp_path / "b.tmx")
    assert pickle.loads(pickle.dumps(nlp))(TEXT).to_json() == expected
    assert type(nlp).from_config(nlp.config).from_bytes(nlp.to_bytes())(TEXT).to_json() == expected
    script = """
import sys, spacy
spacy.blank("en")
print(sorted({"numba", "sklearn", "textmaxent.model"} & set(sys.modules)))
print(spacy.load(sys.argv[1])(sys.argv[2]).to_json())
"""
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "saved", TEXT], capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["[]", str(expected)], done.stderr


def test_mistakes_are_named(classifier_path, chunker_path, tmp_path):
    TextClassifier({"features": {"f": "field(f)"}}).fit({"f": ["a", "b"]}, [0, 1]).save(
        tmp_path / "fields.tmx"
    )
    for path, config, words in [
        (tmp_path / "absent.tmx", {}, "Cannot read the model"),
        (tmp_path / "fields.tmx", {}, "one text only"),
        (classifier_path, {"target": "cat"}, "Did you mean 'cats'"),
        (chunker_path, {"target": "pos"}, "It can set: ents, spans, tag"),
        (chunker_path, {"target": "morph"}, "cannot set morph"),
        (chunker_path, {"target": "ents", "spans_key": "chunks"}, "spans_key has no effect"),
        (classifier_path, {"spans_key": "chunks"}, "cannot set spans"),
        (chunker_path, {"columns": {"pos": "tag_"}}, "no token column 'pos'"),
    ]:
        with pytest.raises(TextmaxentError, match=words):
            pipeline(path, **config)("Hello")


def test_a_token_that_tag_splits_gets_the_tag_of_its_first_piece(tmp_path):
    words = [["I", "CA", "N'T", "go"], ["I", "CAN'T", "go"], ["I", "Can't", "go"]]
    tags = [["me", "modal", "not", "verb"], ["me", "whole", "other"], ["me", "own", "verb"]]
    SequenceTagger("pos").fit(words * 9, tags * 9).save(tmp_path / "m.tmx")
    nlp = pipeline(tmp_path / "m.tmx")
    assert [token.tag_ for token in nlp("I CAN'T go")] == ["me", "modal", "verb"]
    assert [token.tag_ for token in nlp(spacy.tokens.Doc(nlp.vocab, words[2]))] == tags[2]
