"""A fit → the model that is saved: pruned, with its predicates' names and its tag dictionary."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from textmaxent._version import __version__
from textmaxent.base.errors import warn
from textmaxent.features.extractor import Extractor
from textmaxent.features.names import name_firings
from textmaxent.maxent.problem import Events
from textmaxent.model.bundle import Model
from textmaxent.model.fitting import Fit
from textmaxent.model.inventory import Inventory
from textmaxent.model.shards import Shard
from textmaxent.model.shrinking import negligible_size, without_idle_predicates
from textmaxent.text.languages import describe_spacy


def finish(fit: Fit, events: Events, shards: Sequence[Shard]) -> Model:
    model = pruned(fit, events)
    names = name_predicates(model.extractor, model.inventory, shards, np.diff(model.weights.indptr) > 0)
    model = replace(model, packed_names=pack_names(names))
    if model.record.settings.tag_dictionary:
        model = replace(model, word_tags=word_tags(model.inventory, shards))
    return completed(model, sum(shard.table.n_examples for shard in shards))


def completed(model: Model, n_examples: int) -> Model:
    if not len(model.weights.values):
        warn(
            "The model has no weight left, so it answers every text alike. Check the template, l1 and prune."
        )
    return stamped(model).recording(examples=n_examples)


def pruned(fit: Fit, events: Events) -> Model:
    """`events` may be a sample of those trained on."""
    size = fit.record.settings.prune
    size = negligible_size(fit, events) if size is None else size
    return without_idle_predicates(fit.model(size)).recording(pruned_below=size)


def stamped(model: Model) -> Model:
    model = replace(
        model, extractor=model.extractor.knowing(model.inventory.vocabulary, model.inventory.index)
    )
    spacy = describe_spacy(model.extractor.tables.tokeniser.nlp, bool(model.plan.template.pipeline))
    return model.recording(versions={"textmaxent": __version__, **spacy})


def name_predicates(
    extractor: Extractor, inventory: Inventory, shards: Iterable[Shard], wanted: NDArray[np.bool_]
) -> list[str]:
    """The values of each `wanted` predicate that fires in these shards; the empty string for the others."""
    names = np.full(len(wanted), "", object)
    unnamed = np.append(wanted, False)  # An unknown key has the id −1.
    for shard in shards:
        if not unnamed.any():
            break
        firings = extractor.fire(shard.table, inventory.vocabulary, shard.history_hashes(), trace=True)
        ids = inventory.index.find(firings.keys)
        candidates = np.flatnonzero(unnamed[ids])
        found, firsts = np.unique(ids[candidates], return_index=True)
        chosen = candidates[firsts]
        names[found] = name_firings(
            extractor.plan, shard.table, firings.keys[chosen], firings.sites[chosen], shard.tags()
        )
        unnamed[found] = False
    return names.tolist()


def pack_names(names: Iterable[str]) -> NDArray[np.uint8]:
    joined = "".join([name.replace("\0", "␀") + "\0" for name in names])
    return np.frombuffer(joined.encode(errors="replace"), np.uint8).copy()


def word_tags(inventory: Inventory, shards: Iterable[Shard]) -> NDArray[np.uint8]:
    """Those of several sets of shards combine by bitwise or."""
    seen = np.zeros((len(inventory.vocabulary.keys), len(inventory.labels)), np.bool_)
    for shard in shards:
        words = np.searchsorted(inventory.vocabulary.keys, shard.table.word_hashes)
        seen[words[shard.table.word_ids], shard.targets(inventory.labels)] = True
    return np.packbits(seen, axis=1)
