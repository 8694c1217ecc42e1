"""What induction starts from: a template, and the examples with the columns that it does not read yet."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from textmaxent.analysis.experiments.induction.columns import (
    NO_FEATURES,
    SpareColumns,
    has_text,
    starting_point,
)
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.data.inputs import Input, open_input
from textmaxent.data.source import LIST_FORMAT, ROWS_FORMAT
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.loading import TemplateSource
from textmaxent.templates.template import Training
from textmaxent.training.preparing import ModelSpec
from textmaxent.training.run import Job, open_job


class Start(NamedTuple):
    template: TemplateSource
    """What the induced template will extend."""
    extractor: FeatureExtractor
    settings: Training
    examples: Examples
    dev: Examples | None
    spare: SpareColumns


def read_start(
    data: Input, spec: ModelSpec, dev: Input | None, use_columns: Sequence[str] | None, *, is_default: bool
) -> Start:
    """Read the data with its spare columns, or with only those in `use_columns`.

    `is_default` says that the user chose no template. Data with no text then starts from its fields.
    """
    wanted = tuple(use_columns or ())
    data, dev = data.with_options(wanted=wanted), dev and dev.with_options(wanted=wanted)
    if is_default and not (spec.encoder or data.options.chosen.texts):
        job, spec = _open_text_or_fields(open_input(data), spec, dev)
    else:
        job = open_job(data, spec, dev=dev)
    reader, extractor = job.reader, job.extractor
    if wanted and reader.source.format in (LIST_FORMAT, ROWS_FORMAT):
        raise TextmaxentError("use_columns names columns, but X is a plain list, which has none.")
    dev_columns = job.others["dev"].source.columns if dev else None
    spare = SpareColumns.of(extractor, reader.source, reader.origin, use_columns, dev_columns)
    wide = FeatureExtractor(extractor.template, spare.schema, extractor.encoder)
    splits = replace(job, extractor=wide, reader=spare.added_to(reader)).splits
    template = spec.template or str(extractor.template.name)
    template, extractor, spare = starting_point(template, extractor, spare, splits.train)
    return Start(template, extractor, job.settings, splits.train, splits.dev, spare)


def _open_text_or_fields(data: Input, spec: ModelSpec, dev: Input | None) -> tuple[Job, ModelSpec]:
    try:
        return open_job(data, spec, dev=dev), spec
    except TextmaxentError:
        if has_text(data.source):
            raise
    spec = replace(spec, template=NO_FEATURES)
    return open_job(data, spec, dev=dev), spec
