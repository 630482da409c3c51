"""A Dask frame in; a `Table` that takes the extension module's questions to its partitions out."""

from importlib import import_module
from typing import Any

import pandas as pd

from . import _columns, _native
from ._errors import Error, InputError
from ._table import Table, as_table


def is_partitioned(data: Any) -> bool:
    """Whether this is a Dask frame. It does not import Dask."""
    return _columns.library(data) == "dask" and hasattr(data, "columns")


class Partitioned(Table):
    """The names of a Dask frame, whose rows stay where they are.

    Attributes:
        parts: How many partitions there are.
    """

    def __init__(self, frame: Any) -> None:
        # As in pandas, a named index counts as a column.
        index = frame.index.name
        self._index = [index] if index is not None and index not in frame.columns else []
        super().__init__([*frame.columns, *self._index], 0, [].__getitem__)
        self._frame = frame
        self._chosen: dict[tuple[str, ...], list[Any]] = {}

    def _choose(self, names: list[str]) -> list[Any]:
        """The partitions of some columns, which are then all that a file is read for."""
        if tuple(names) not in self._chosen:
            labels = [label for label in self._frame.columns if str(label) in names]
            self._chosen[tuple(names)] = self._frame[labels].to_delayed()
        return self._chosen[tuple(names)]

    @property
    def parts(self) -> int:
        return int(self._frame.npartitions)

    def ask(self, names: list[str], questions: list[tuple[int, bytes]]) -> list[bytes]:
        """Each partition's answer. Dask reads again what a lost worker held."""
        dask = import_module("dask")
        parts, answer = self._choose(names), dask.delayed(_answer)
        tasks = [answer(question, parts[k], k) for k, question in questions]
        return list(dask.compute(*tasks))

    def add(self, name: str, values: Any) -> list[str]:
        raise InputError(f"with a Dask frame, `{name}` must be the name of one of its columns")


def _answer(question: bytes, part: pd.DataFrame, place: int) -> bytes:
    if len(part.index) == 0:
        return b""
    try:
        return _native.answer(question, as_table(part))
    except Error as error:
        message = f"in partition {place}, {error.message}"
        raise type(error)(message, error.diagnostic.replace(error.message, message, 1)) from None
