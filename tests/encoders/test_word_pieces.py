"""Word pieces must not depend on the version of tokenizers. CI runs these tests with 0.x and with 1.x."""

import json

import pytest
import tokenizers

from tests.encoders import tiny
from textmaxent.encoders.word_pieces import WordPieces

SPECIAL = ["<s>", "</s>", "<unk>"]
FRAME = {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 1], "add_prefix_space": False}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}


def described(model, normalizer=None, pre_tokenizer=None, trims=False):
    return {
        "version": "1.0",
        "added_tokens": [tiny.added_token(at, piece) for at, piece in enumerate(SPECIAL)],
        "normalizer": normalizer,
        "pre_tokenizer": pre_tokenizer,
        "post_processor": FRAME | {"trim_offsets": trims},
        "decoder": None,
        "model": model,
    }


def bpe(space, alphabet):
    pieces = [*SPECIAL, *alphabet, f"{space}a", f"{space}ab"]
    vocabulary = {piece: at for at, piece in enumerate(pieces)}
    return {"type": "BPE", "vocab": vocabulary, "merges": [f"{space} a", f"{space}a b"]}


def replace(pattern, content):
    return {"type": "Replace", "pattern": pattern, "content": content}


# A byte-level vocabulary writes each of the 256 bytes as a printable character.
BYTES = list(map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)]))
UNIGRAMS = [[piece, -1.0] for piece in [*SPECIAL, "▁", "a", "b", "▁a", "▁ab"]]
TOKENISERS = {
    "bert": tiny.tokeniser(),
    "roberta": described(bpe("Ġ", BYTES), pre_tokenizer=BYTE_LEVEL, trims=True),
    "xlm-roberta": described(
        {"type": "Unigram", "unk_id": 2, "vocab": UNIGRAMS}, replace({"Regex": " {2,}"}, " "), METASPACE
    ),
    "llama": described(
        bpe("▁", "▁ab"),
        {
            "type": "Sequence",
            "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace({"String": " "}, "▁")],
        },
    ),
}


def spelt(kind, ids):
    vocabulary = TOKENISERS[kind]["model"]["vocab"]
    pieces = list(vocabulary) if isinstance(vocabulary, dict) else [piece for piece, _ in vocabulary]
    return " ".join(pieces[at] for at in ids)


@pytest.mark.parametrize(
    ("kind", "pieces", "owners"),
    [
        ("bert", "a ##b ##b b a ##b a", [0, 0, 0, 2, 3, 3, 3]),
        ("roberta", "Ġab b Ġ Ġ b Ġab Ġa", [0, 0, 2, 2, 2, 3, 3]),
        ("xlm-roberta", "▁ab b ▁ b ▁ab ▁a", [0, 0, 2, 2, 3, 3]),
        ("llama", "▁ ▁ab b ▁ ▁ b ▁ab ▁a", [0, 0, 0, 1, 2, 2, 3, 3]),
    ],
)
def test_each_piece_belongs_to_its_word(kind, pieces, owners):
    words = ["abb", "", "b", "ab a"]
    ids, found = WordPieces(TOKENISERS[kind]).of_words(words)
    assert (spelt(kind, ids), found.tolist()) == (pieces, owners)
    if not hasattr(tokenizers.Tokenizer, "compile"):
        # Version 0.x gives each piece's characters, by which earlier models found its word.
        plain = tokenizers.Tokenizer.from_str(json.dumps(TOKENISERS[kind] | {"padding": None}))
        spans = plain.encode("".join(f" {word}" for word in words), add_special_tokens=False).offsets
        word_at = [at for at, word in enumerate(words) for _ in f" {word}"]
        assert [word_at[start] for start, _ in spans] == owners


@pytest.mark.parametrize("kind", TOKENISERS)
def test_the_special_pieces_around_a_text_are_found(kind):
    pieces = WordPieces(TOKENISERS[kind])
    assert spelt(kind, pieces.opening + pieces.closing) == ("[CLS] [SEP]" if kind == "bert" else "<s> </s>")
    assert pieces.of_words([])[0] == []
