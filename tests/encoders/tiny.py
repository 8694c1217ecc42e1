"""Small encoders with seeded random weights, in the layouts of real ones."""

import json
import string

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file

from tests.support import demo, demo_pos

WIDTH, LAYERS, LIMIT = 64, 3, 16
WORDS = sorted({word.lower() for text in demo("train")[0] for word in text.split() if word.isalpha()})
# Words that the demo corpus lacks, each of which the encoder takes for one that it has.
SYNONYMS = {"zorp": "parcel", "blick": "invoice", "quux": "coupon"}
PIECES = [
    *("[PAD]", "[UNK]", "[CLS]", "[SEP]"),
    *sorted({*WORDS, *SYNONYMS, *string.ascii_lowercase, *string.digits, *string.punctuation}),
    *(f"##{letter}" for letter in string.ascii_lowercase + string.digits),
]


def added_token(number, content):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": number, "content": content, "special": True, **flags}


def tokeniser():
    """The content of a BERT's tokenizer.json. The library's builders differ between its versions."""
    return {
        "version": "1.0",
        # As published files do, it asks to pad and to cut.
        "truncation": {"direction": "Right", "max_length": LIMIT, "strategy": "LongestFirst", "stride": 0},
        "padding": {
            "strategy": {"Fixed": LIMIT},
            "direction": "Right",
            "pad_to_multiple_of": None,
            "pad_id": 0,
            "pad_type_id": 0,
            "pad_token": "[PAD]",
        },
        "added_tokens": [added_token(at, piece) for at, piece in enumerate(PIECES[:4])],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": True,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2]},
        "decoder": None,
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {piece: at for at, piece in enumerate(PIECES)},
        },
    }


def weights(seed=0):
    random = np.random.default_rng(seed)
    made = {
        "pieces": random.normal(size=(len(PIECES), WIDTH)),
        "places": random.normal(0, 0.1, (LIMIT, WIDTH)),
    }
    for synonym, word in SYNONYMS.items():
        made["pieces"][PIECES.index(synonym)] = made["pieces"][PIECES.index(word)]
    made |= {f"{role}{at}": random.normal(0, 0.04, (WIDTH, WIDTH)) for at in range(LAYERS) for role in "qkv"}
    return {name: array.astype(np.float32) for name, array in made.items()}


def reference_layers(ids, seed=0):
    """What the ONNX file computes, in plain NumPy: the states after each layer."""
    made = weights(seed)
    states, layers = made["pieces"][ids] + made["places"][: len(ids)], []
    for at in range(LAYERS):
        q, k, v = (states @ made[f"{role}{at}"] for role in "qkv")
        attention = np.exp(q @ k.T)
        states = states + attention / attention.sum(axis=1, keepdims=True) @ v
        layers.append(states)
    return layers


def write_onnx(folder, seed=0, pooling=None):
    """A window longer than LIMIT fails, as with a real model."""
    node = helper.make_node
    nodes = [
        node("Gather", ["pieces", "input_ids"], ["own"]),
        node("CumSum", ["attention_mask", "one"], ["positions"], exclusive=1),
        node("Gather", ["places", "positions"], ["placed"]),
        node("Add", ["own", "placed"], ["h0"]),
    ]
    for at in range(LAYERS):
        nodes += [node("MatMul", [f"h{at}", f"{role}{at}"], [f"{role.upper()}{at}"]) for role in "qkv"]
        nodes += [
            node("Transpose", [f"K{at}"], [f"T{at}"], perm=[0, 2, 1]),
            node("MatMul", [f"Q{at}", f"T{at}"], [f"S{at}"]),
            node("Softmax", [f"S{at}"], [f"A{at}"], axis=-1),
            node("MatMul", [f"A{at}", f"V{at}"], [f"M{at}"]),
            node("Add", [f"h{at}", f"M{at}"], ["last_hidden_state" if at == LAYERS - 1 else f"h{at + 1}"]),
        ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["n", "t"])
            for name in ("input_ids", "attention_mask")
        ],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["n", "t", WIDTH])],
        [
            numpy_helper.from_array(array, name)
            for name, array in (weights(seed) | {"one": np.array(1)}).items()
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    (folder / "onnx" / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": 512}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"model_max_length": LIMIT}))
    (folder / "tokenizer.json").write_text(json.dumps(tokeniser()))
    if pooling is not None:
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
    return folder


def write_json(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return folder


def modules(*kinds):
    """The content of a modules.json with these steps after the transformer."""
    return [
        {"path": f"{at}_{kind}" if at else "", "type": f"sentence_transformers.models.{kind}"}
        for at, kind in enumerate(("Transformer", *kinds))
    ]


def dense_weights(inputs=2 * WIDTH, outputs=24):
    random = np.random.default_rng(1)
    shapes = {"linear.weight": (outputs, inputs), "linear.bias": outputs}
    return {name: random.normal(0, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}


def write_sentence_model(folder):
    """An encoder with a prompt, two poolings, a Dense layer, and a short truncation left in its tokeniser."""
    cut = tokeniser()
    cut["truncation"]["max_length"] = 6
    files = {
        "tokenizer.json": cut,
        "modules.json": modules("Pooling", "Dense", "Normalize"),
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True},
        "2_Dense/config.json": {"bias": True, "activation_function": "torch.nn.modules.activation.Tanh"},
        "config_sentence_transformers.json": {
            "prompts": {"query": "order: "},
            "default_prompt_name": "query",
        },
    }
    write_json(write_onnx(folder), files)
    save_file(dense_weights(), folder / "2_Dense/model.safetensors")
    return folder


def word_vectors():
    table = weights()["pieces"].round(3)
    tagged = {word.lower() for sentence in demo_pos("train")[0] for word in sentence}
    return {piece: table[at] for at, piece in enumerate(PIECES) if piece in {*WORDS, *SYNONYMS, *tagged}}


def write_word2vec(path, header=True, ending="\n"):
    vectors = word_vectors()
    lines = [f"{len(vectors)} {WIDTH}"] * header
    lines += [f"{word} {' '.join(f'{value:.3f}' for value in vector)}" for word, vector in vectors.items()]
    path.write_bytes((ending.join(lines) + ending).encode())
    return path
