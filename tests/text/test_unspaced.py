"""Raw text in a script without spaces is split as the tagger's training tokens were."""

import pytest
import spacy

from textmaxent import SequenceTagger, TextmaxentError

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
WORDS = [["青山", "书店", "在", "东湖区", "。"], ["他", "喜欢", "南山镇", "的", "书店", "。"]]
CHARACTERS = [list("".join(words)) for words in WORDS]


def trained(sentences, template="pos", **options):
    tags = [["odd" if at % 2 else "even" for at in range(len(tokens))] for tokens in sentences]
    return SequenceTagger(template, **options).fit(sentences, tags)


def split(tagger, text):
    return [" ".join(token.text for token in sentence) for sentence in tagger.tag(text)]


@pytest.mark.parametrize("language", [None, "zh"])
@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ([], "买 ｉ P a d 花 3 . 5 元"),
        (["用", "Mac", "12"], "买 ｉPad 花 3.5 元"),
        (["用", "M", "a", "c", "12"], "买 ｉ P a d 花 3.5 元"),
        (["用", "Mac", "1", "2"], "买 ｉPad 花 3 . 5 元"),
    ],
)
def test_characters_and_the_latin_among_them(language, extra, expected):
    tagger = trained([*CHARACTERS, ["书", *extra]], language=language)
    assert split(tagger, "书店在西湖。买ｉPad花3.5元") == ["书 店 在 西 湖 。", expected]


@pytest.mark.parametrize("text", ["私はコーヒーが好き", "ฉันชอบกาแฟ", "나는커피가좋다"])
def test_other_scripts(text):
    tagger = trained([list(text)])
    assert [token.tag for token in tagger.tag(text)[0]] == tagger.predict([list(text)])[0]


@pytest.mark.parametrize("language", [None, "zh"])
@pytest.mark.parametrize("sentences", [WORDS, [["青山", "书店"]]])
def test_a_tagger_of_words_refuses_unspaced_text_and_reads_spaced_text(sentences, language):
    tagger = trained(sentences, language=language)
    for text in ("青山书店在西湖区。", "青山书店在西湖区 他喜欢那里的书店"):
        with pytest.raises(TextmaxentError, match=r"trained on words.*segmenter"):
            tagger.tag(text)
    assert split(tagger, "青山 书店 在 西湖区。") == ["青山 书店 在 西湖区 。"]
    assert split(tagger, "书店") == ["书店"]


def test_a_tagger_of_english_takes_a_foreign_word_as_one(tagger):
    assert split(tagger, "I like 寿司屋") == ["I like 寿司屋"]


def test_a_lexicons_words_are_found_among_characters():
    template = {"features": {"place": "in(places)"}, "lexicons": {"places": ["东湖", "西湖"]}}
    tagger = SequenceTagger(template).fit([list("他在东湖玩")] * 5, [["O", "O", "L", "L", "O"]] * 5)
    assert [token.tag for token in tagger.tag("西湖好")[0]] == ["L", "L", "O"]


def test_the_component_needs_a_pipeline_that_splits_characters(tmp_path):
    tagger, text = trained(CHARACTERS), "书店在西湖。他喜欢书。"
    tagger.save(tmp_path / "m.tmx")
    chinese, english = spacy.blank("zh"), spacy.blank("en")
    for nlp in (chinese, english):
        nlp.add_pipe("textmaxent", config={"model": str(tmp_path / "m.tmx")})
    assert [token.tag_ for token in chinese(text)] == [token.tag for one in tagger.tag(text) for token in one]
    with pytest.raises(TextmaxentError, match="trained on single characters"):
        english(text)
