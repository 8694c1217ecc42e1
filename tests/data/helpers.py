"""The steps from a path to examples, as training and prediction take them."""

import re
from dataclasses import replace

from textmaxent.base.examples import Schema
from textmaxent.data.opening import open_source
from textmaxent.data.reading import ExampleReader
from textmaxent.data.schema.inference import TemplateNeeds, infer_schema
from textmaxent.data.source import ColumnChoice, ReadOptions

CLASSIFIER = Schema("classify", ("text",), "label", header=("text", "label"))
TAGGER = Schema("tag", ("word",), "label", header=("word", "label"))

CONLLU = """\
# sent_id = 1
# text = I don't
1 I I PRON PRP Case=Nom 2 nsubj _ _
2-3 don't _ _ _ _ _ _ _ _
2 do do AUX VBP _ 0 root _ _
3 n't not PART RB _ 2 advmod _ _
3.1 go go VERB VB _ _ _ 2:xcomp _

1 # # SYM NN _ 2 dep _ _
2 vice-president _ NOUN NN _ 0 root _ SpaceAfter=No

"""
CONLLU = re.sub(r"(?m)^\d.*", lambda line: line[0].replace(" ", "\t"), CONLLU)


def save(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def training_reader(data, *, sources=(), fields=(), token_columns=(), needs_text=True, **options):
    keys = ("label_column", "weight_column", "label_separator")
    chosen = ColumnChoice(options.pop("text_columns", ()), *(options.pop(key, None) for key in keys))
    source = open_source(data, ReadOptions(chosen=chosen, wanted=(*sources, *fields), **options))
    needs = TemplateNeeds(needs_text, sources, fields, token_columns)
    schema = infer_schema(source, options.get("task") or source.task, chosen, needs)
    return ExampleReader(source, schema, replace(chosen, texts=()))


def pairs(data, **options):
    """(text, label) for each training example."""
    reader = training_reader(data, **options)
    examples = reader.read_all()
    return list(zip(examples.inputs[reader.schema.texts[0]], examples.labels, strict=True))


def model_reader(data, schema=CLASSIFIER, *, labelled=False, text_columns=(), **options):
    chosen = ColumnChoice(text_columns)
    source = open_source(data, ReadOptions(schema=schema, chosen=chosen, labelled=labelled, **options))
    return ExampleReader(source, schema, chosen, labelled=labelled)


def texts(data, schema=CLASSIFIER, **options):
    """What a model with this schema would be asked to label."""
    return model_reader(data, schema, **options).read_all().inputs[schema.texts[0]]
