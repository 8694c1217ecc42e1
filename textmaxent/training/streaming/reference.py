"""Data that a Dask worker can open for itself, so that it need not be sent there."""

import os
from dataclasses import dataclass

from textmaxent.base.errors import TextmaxentError
from textmaxent.data.inputs import Input, is_column, open_examples
from textmaxent.data.reading import ExampleReader
from textmaxent.features.extractor import FeatureExtractor


@dataclass(frozen=True)
class DatasetReference:
    """An input that is not yet open, and whose data is a name that means the same in any process."""

    given: Input

    @staticmethod
    def of(given: Input) -> "DatasetReference | None":
        """Return None for Python objects, standard input and pipes, which only this process can read."""
        data = given.data
        is_named = isinstance(data, str | os.PathLike) and data != "-"
        if not (is_named and is_column(given.labels) and is_column(given.weights)):
            return None
        path = os.path.expanduser(data)
        if os.path.exists(path):
            if not (os.path.isfile(path) or os.path.isdir(path)) or path.startswith(("/dev/", "/proc/")):
                return None
            data = os.path.abspath(path)
        return DatasetReference(Input(os.fspath(data), given.options, given.labels, given.weights))

    def open(self, extractor: FeatureExtractor) -> ExampleReader:
        try:
            return open_examples(self.given, extractor)
        except TextmaxentError as error:
            raise TextmaxentError(
                f"A worker cannot open the data. {error} Every worker must find it under the same name."
            ) from None
