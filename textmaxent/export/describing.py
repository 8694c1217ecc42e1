"""Turns a model into the plain data that `standalone.py` reads, or refuses what that cannot reproduce."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.keys import is_bias
from textmaxent.base.typography import INVISIBLE, MODIFIER_RUN, PLAIN_FORMS
from textmaxent.data.labels.coding import Coding
from textmaxent.export.automata import automaton
from textmaxent.features import bins, comparing, operands, syntax
from textmaxent.features.attributes import Atom, Attribute
from textmaxent.features.rules import Plan, Rule
from textmaxent.features.table import Level
from textmaxent.features.tokens import SPACE_IN_UNSPACED
from textmaxent.model.labels import label_hashes
from textmaxent.model.model import SEGMENTER, Model
from textmaxent.model.raw_text import segmenter_of
from textmaxent.model.scored_spans import finds_spans
from textmaxent.model.tagging import beam_settings, label_biases
from textmaxent.model.treebank import word_examples
from textmaxent.model.weights import NO_ROWS
from textmaxent.sequence.joint import by_column
from textmaxent.sequence.spans import UNNAMED, parse_tag, span_tables, valid_transitions
from textmaxent.text.scripts import UNSPACED
from textmaxent.text.sentences import INNER_POINT
from textmaxent.text.tokeniser import MATCHERS, Tokeniser

Json = dict[str, Any]
Arrays = dict[str, NDArray[Any]]

_LEVELS = {Level.WORD: "word", Level.TOKEN: "token", Level.ROW: "whole", Level.TEXT: "whole"}
_MARK_TESTS = ("is_bracket", "is_quote", "is_left_punct", "is_right_punct")


def describe(model: Model, name: str = "") -> tuple[Json, Arrays]:
    """Return what goes into model.json and arrays.npz. `name` is given for a tagger's helper."""
    check_supported(model)
    plan, schema, extractor, reader = model.plan, model.schema, model.extractor, model.table_maker
    rules = [(rule, _rule(plan, rule, int(seed))) for rule, seed in zip(plan.rules, plan.seeds, strict=True)]
    lexicons = {_lexicon_name(one): one for one in plan.attributes if one.name in ("in", "after")}
    forms = {part for one in plan.attributes for part in (one.name, one.subject)}
    data: Json = {
        "task": schema.task,
        "labels": model.labels,
        "multi_label": model.multi_label,
        "texts": schema.texts,
        "columns": schema.inputs,
        "token_columns": schema.token_columns,
        # Whether a list is a row of texts where it could also be one text's tokens.
        "takes_rows": len(schema.texts) > 1 or not (schema.task == "tag" or schema.given_tokens or name),
        "matrix_columns": list(Coding.of(model).columns),
        # The other helpers are only ever given tokens.
        "tokeniser": _tokeniser(reader.tokeniser, None if name in ("", SEGMENTER) else r"\S+"),
        "norms": _norms(reader.tokeniser) if "norm" in forms else None,
        "attributes": [_attribute(model, attribute) for attribute in plan.attributes],
        "patterns": {
            one.subject: automaton(one.subject, plan.patterns[one.subject])
            for one in plan.attributes
            if one.name in ("matches", "text_matches")
        },
        "lexicons": {key: _lexicon(model, attribute) for key, attribute in lexicons.items()},
        "word_rules": [own for rule, own in rules if rule.slides and rule.reads_one_word],
        "history_rules": [own for rule, own in rules if rule.history],
        "context_rules": [
            own for rule, own in rules if not (rule.history or (rule.slides and rule.reads_one_word))
        ],
        "whole_word_seeds": [
            (str(rule.atoms[0]), own["seed"])
            for rule, own in rules
            if len(rule.atoms) == 1 and str(rule.atoms[0]) in ("text", "lower", "norm")
        ],
        "decision": model.decision.model_dump()
        | {"bias_mass": float(model.variances[is_bias(extractor.vocabulary.keys)].sum())},
    }
    arrays = {
        "keys": extractor.vocabulary.keys,
        "weight_counts": _narrowed(np.diff(model.weights.indptr)),
        "weight_labels": _narrowed(model.weights.labels),
        "weights": model.weights.values,
        "word_hashes": extractor.word_counts.keys,
        "word_counts": extractor.word_counts.counts,
        "thresholds": model.decision.label_thresholds(len(model.labels)),
    }
    own_data, own_arrays = _tagger(model) if schema.task == "tag" else ({}, _classifier(model))
    data |= own_data | {"prefix": f"{name}_" if name else "", "arrays": [*arrays, *own_arrays], "helpers": {}}
    arrays = {f"{data['prefix']}{key}": array for key, array in (arrays | own_arrays).items()}
    for helper_name, helper in model.helpers.items():
        data["helpers"][helper_name], helper_arrays = describe(helper, helper_name)
        arrays |= helper_arrays
    return data, arrays


def check_supported(model: Model) -> None:
    template, plan = model.plan.template, model.plan
    if template.encoder is not None:
        raise TextmaxentError(
            f"This model needs the encoder {template.encoder!r}, which NumPy alone cannot run. Use `distil` "
            "to train a model without it, and export that."
        )
    needing_spacy = [
        one for one in plan.attributes if one.kind.annotation is not None or one.name == "elsewhere"
    ]
    obstacles = [
        *(f"the attribute {attribute}" for attribute in needing_spacy),
        *(f"the spaCy pipeline {name!r}" for name in [template.pipeline] if name),
        *(f"another model for its column {name!r}" for name in template.columns),
    ]
    if not obstacles and model.extractor.table_maker.tokeniser.segments_words:
        obstacles.append(f"the word segmenter of the language {template.language!r}")
    if obstacles:
        raise TextmaxentError(
            f"This model needs {obstacles[0]}, which an exported model cannot reproduce. Train it without "
            "that."
        )
    if not (template.conventions.folds_text and template.conventions.segments_unspaced_text):
        raise TextmaxentError("This model reads text as the first release did. Train it again to export it.")


def _classifier(model: Model) -> Arrays:
    cutoffs = np.array([model.decision.cutoffs.get(str(label), 0.5) for label in model.labels])
    seen = model.pair_counts if model.measures_familiarity else NO_ROWS
    pairs = np.sort(seen.labels * np.int64(len(model.variances) + 1) + seen.rows())
    return {
        "variances": model.variances,
        "cutoff_odds": (1 - cutoffs) / cutoffs,
        "seen_pair_gaps": _narrowed(np.diff(pairs, prepend=0)),
    }


def _narrowed(numbers: NDArray[Any]) -> NDArray[Any]:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def _tagger(model: Model) -> tuple[Json, Arrays]:
    from spacy.pipeline import Sentencizer

    labels, splitter, needs_tokens = model.labels, None, None
    if model.schema.token_columns:
        needs_tokens = f"reads the token column {model.schema.token_columns[0]!r}"
    elif SEGMENTER not in model.helpers and (segmenter := segmenter_of(model)):
        if segmenter.character_token:
            splitter = _tokeniser(model.table_maker.tokeniser, segmenter.character_token.pattern)
        elif segmenter.knows_script or model.table_maker.tokeniser.by_character:
            needs_tokens = "was trained on the words of a script without spaces"
    data = {
        "order": model.plan.order,
        "modulus": len(labels) ** max(model.plan.order - 1, 0),
        "beam": beam_settings(model, None),
        "tag_dictionary": model.record.settings.tag_dictionary or 0,
        "span_labels": [parse_tag(tag)[1] or UNNAMED for tag in labels] if finds_spans(model) else None,
        "lemma_inputs": _lemma_inputs(model) if model.schema.lemma_column else None,
        "sentence_ends": dict.fromkeys(Sentencizer.default_punct_chars, True),
        "splitter": splitter,
        "needs_tokens": needs_tokens,
    }
    arrays = {
        "label_hashes": label_hashes(labels),
        "history_bits": model.extractor.history_bits,
        "bias": label_biases(labels, model.decision.recall_bias),
        "follows": valid_transitions(labels, model.scheme),
        "word_tags": model.word_tags,
    }
    if finds_spans(model):
        arrays["kinds"], arrays["continues"] = span_tables(labels)
    return data, arrays


def _lemma_inputs(model: Model) -> list[tuple[Json, list[str | None]]]:
    """For each tag: the lemmatiser's fields, and the parts of the answer, with None for the lemma."""
    schema, n_columns = model.schema, len(model.schema.tag_columns)
    fields = word_examples([("", tag) for tag in model.labels], n_columns).inputs
    columns = dict(zip(schema.tag_columns, by_column(model.labels, n_columns), strict=True))
    return [
        (
            {"tag": fields["tag"][at], "details": fields["details"][at]},
            [None if name == schema.lemma_column else columns[name][at] for name in schema.outputs],
        )
        for at in range(len(model.labels))
    ]


# Rules and attributes


def _rule(plan: Plan, rule: Rule, seed: int) -> Json:
    atoms = _atoms(plan, rule.conditions + rule.atoms)
    return {"entry": rule.entry, "seed": seed, "atoms": atoms, "source": rule.source, "slides": rule.slides}


def _atoms(plan: Plan, atoms: tuple[Atom, ...]) -> list[tuple[int, int, str]]:
    return [
        (plan.attributes.index(atom.attribute), atom.offset, atom.role.name.lower())
        for atom in atoms
        if not atom.is_history
    ]


def _attribute(model: Model, attribute: Attribute) -> Json:
    return {
        "name": attribute.name,
        "level": _LEVELS[attribute.level],
        "subject": attribute.subject,
        "number": attribute.number,
        "options": attribute.options,
        "operand": _atoms(model.plan, attribute.operand),
        "data": _attribute_data(model, attribute),
    }


def _attribute_data(model: Model, attribute: Attribute) -> Any:
    match attribute.name:
        case "in" | "after":
            return _lexicon_name(attribute)
        case "column":
            return dict.fromkeys(
                seen.closed_values() if (seen := model.extractor.states.get(attribute.state_name)) else (),
                True,
            )
        case "anywhere":
            return (window := syntax.parse_window(attribute.options)) and (window[0], window[-1])
        case "count" | "differing":
            return {"bounds": operands.COUNT_BOUNDS, "names": operands.COUNT_NAMES}
        case "overlap":
            return comparing.overlap_names(attribute.number)
        case "bins":
            thresholds = list(
                map(float, attribute.options or model.extractor.states[attribute.state_name][0])
            )
            _, below, *reached = bins.bin_names(np.array(thresholds))
            return {"thresholds": thresholds, "below": below, "reached": reached}
    return _word_test_data(model.table_maker.tokeniser, attribute.name)


def _lexicon_name(attribute: Attribute) -> str:
    return attribute.subject + f", {syntax.IGNORE_CASE}" * (syntax.IGNORE_CASE in attribute.options)


def _lexicon(model: Model, attribute: Attribute) -> Json:
    lexicon = model.table_maker.lexicon(attribute.subject, syntax.IGNORE_CASE in attribute.options)
    return {
        "words": lexicon.words,
        "phrases": list(lexicon.phrases.items()),
        "max_lengths": lexicon.max_lengths,
        "ignores_case": lexicon.ignores_case,
    }


# spaCy's rules and word lists. The lists of number words and of domains have no public names in spaCy 3.


def _word_test_data(tokeniser: Tokeniser, name: str) -> Any:
    from spacy.lang import lex_attrs, tokenizer_exceptions
    from spacy.lang.en import lex_attrs as english

    if name == "like_num" and tokeniser.nlp.lang == "en":
        return {"words": [*english._num_words, *english._ordinal_words], "endings": ["st", "nd", "rd", "th"]}
    _check_general(tokeniser, name)
    if name == "like_num":
        return {"words": [], "endings": []}
    if name == "like_url":
        return {"domains": sorted(lex_attrs._tlds), "regex": f"(?u){tokenizer_exceptions.URL_PATTERN}"}
    if name == "is_stop":
        return dict.fromkeys(sorted(tokeniser.nlp.Defaults.stop_words), True)
    if name in _MARK_TESTS:
        return list(filter(tokeniser.word_attributes[name], [*map(chr, range(0x3000)), "''", "``"]))
    return None


def _norms(tokeniser: Tokeniser) -> tuple[Json, Json]:
    from spacy.lang.norm_exceptions import BASE_NORMS

    _check_general(tokeniser, "norm")
    return tokeniser.special_norms, BASE_NORMS


def _check_general(tokeniser: Tokeniser, name: str) -> None:
    """Refuse an attribute for which spaCy has special code in this language. Code is not exported."""
    from spacy.attrs import IDS

    if name != "length" and IDS.get(name.upper()) in tokeniser.nlp.Defaults.lex_attr_getters:
        raise TextmaxentError(
            f"This model needs spaCy's {name} for the language {tokeniser.nlp.lang!r}, which an exported "
            "model cannot reproduce. Use a lexicon or a pattern in its place."
        )


def _tokeniser(tokeniser: Tokeniser, token_pattern: str | None) -> Json:
    """With a `token_pattern`, its matches are the tokens, and no rules are needed."""
    from spacy.attrs import ORTH
    from spacy.tokenizer import Tokenizer
    from spacy.vocab import Vocab

    regexes = {
        "invisible": INVISIBLE,
        "modifiers": re.compile(f"(?:{MODIFIER_RUN.pattern})?"),
        "unspaced": UNSPACED,
        "space_in_unspaced": SPACE_IN_UNSPACED,
        "inner_point": INNER_POINT,
    }
    data: Json = {"plain_forms": PLAIN_FORMS}
    if token_pattern or tokeniser.by_character:
        regexes["token"] = re.compile(token_pattern or r"\S")
    else:
        cases = tokeniser.special_cases
        assert cases is not None
        matchers = {name: getattr(tokeniser.nlp.tokenizer, name) for name in MATCHERS}
        regexes |= {name: method.__self__ for name, method in matchers.items() if method}
        regexes |= {"inner_space": cases.inner_spaces} if cases.inner_spaces else {}
        # spaCy looks again for the special cases that its affix rules would split. They go by first token.
        affixes, split_cases = Tokenizer(Vocab(), {}, **matchers), dict[str, list[list[str]]]()
        for case in cases.rules:
            if (
                " " in case
                or affixes.find_prefix(case)
                or affixes.find_infix(case)
                or affixes.find_suffix(case)
            ):
                tokens = [token.text for token in affixes(case)]
                split_cases.setdefault(tokens[0], []).append(tokens)
        data |= {
            "special_cases": {
                case: [piece[ORTH] for piece in pieces] for case, pieces in cases.rules.items()
            },
            "split_cases": split_cases,
            "contractions": cases.contractions,
        }
    return data | {"regexes": {name: (regex.pattern, regex.flags) for name, regex in regexes.items()}}
