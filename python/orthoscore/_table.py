"""Any kind of frame in; a `Table`, whose columns the extension module fetches on demand, out."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from . import _columns
from ._errors import InputError


class Table:
    """The names and the length of a frame, with the way to each column.

    Attributes:
        index: The row labels of a pandas frame.
        groups: For each matrix that was added, the names of its columns.
    """

    def __init__(
        self, names: Iterable[object], rows: int, column: Callable[[int], Any], index: Any = None
    ) -> None:
        self.names = [str(name) for name in names]
        self.rows = rows
        self.index = index
        self.groups: dict[str, list[str]] = {}
        self._own = len(self.names)
        self._column = column
        self._added: list[Any] = []

    def fetch(self, places: list[int]) -> list[_columns.Floats | _columns.Text]:
        """Convert the columns at these places."""
        read = []
        for place in places:
            column = self._column(place) if place < self._own else self._added[place - self._own]
            try:
                read.append(_columns.read(column))
            except (TypeError, ValueError, NotImplementedError) as cause:
                name = self.names[place]
                raise InputError(
                    f"column `{name}` is neither numbers nor labels: {cause}"
                ) from cause
        return _columns.contiguous(read)

    def add(self, name: str, values: Any) -> list[str]:
        """Add a column, or those of a matrix as `x1`, `x2` and so on. Return their names."""
        if isinstance(values, pd.Series | pd.DataFrame):
            if self.index is not None and not self.index.equals(values.index):
                raise InputError(f"the index of `{name}` differs from that of the other data")
            self.index = values.index
        if hasattr(values, "columns"):
            inner = as_table(values)
            columns = [inner._column(place) for place in range(len(values.columns))]
        elif len(getattr(values, "shape", ())) == 2:
            columns = list((values if np.ma.isMA(values) else np.asarray(values)).T)
        else:
            self.names.append(name)
            self._added.append(values)
            return [name]
        self.groups[name] = [f"{name}{k + 1}" for k in range(len(columns))]
        self.names += self.groups[name]
        self._added += columns
        return self.groups[name]

    def add_apart(self, stem: str, values: Any) -> list[str]:
        """The same, under a name that no other column has."""
        while any(name.rstrip("0123456789") == stem or name == stem for name in self.names):
            stem += "_"
        return self.add(stem, values)


def as_table(data: Any) -> Table:
    """A view of a frame, which converts nothing yet."""
    if isinstance(data, pd.DataFrame):
        return _of_pandas(data)
    if isinstance(data, Mapping):
        return _of_mapping(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _of_mapping({name: data[name] for name in data.dtype.names})
    library = _columns.library(data)
    if library == "polars" and hasattr(data, "to_series"):
        return Table(data.columns, data.height, data.to_series)
    if library == "pyarrow" and hasattr(data, "column_names"):
        return Table(data.column_names, data.num_rows, data.column)
    kind = type(data).__name__
    advice = "; call its `collect()` first" if hasattr(data, "collect") else ""
    raise TypeError(
        "the data must be a path, a frame of pandas, polars, PyArrow or Dask, or a dict of columns, "
        f"not {kind}{advice}"
    )


def _of_pandas(frame: pd.DataFrame) -> Table:
    labels = frame.columns.tolist()
    # A series for each column is a quarter of a small fit, and only a private method avoids it.
    array = getattr(type(frame), "_get_column_array", None)
    levels = [name for name in frame.index.names if name is not None and name not in labels]

    def column(place: int) -> Any:
        if place >= len(labels):
            return frame.index.get_level_values(str(levels[place - len(labels)]))
        return array(frame, place) if array else frame.iloc[:, place]

    return Table(labels + levels, len(frame.index), column, frame.index)


def _of_mapping(columns: Mapping[Any, Any]) -> Table:
    table = Table([], 0, [].__getitem__)
    for place, (name, values) in enumerate(columns.items()):
        is_sized = hasattr(values, "__len__") and getattr(values, "shape", None) != ()
        if not is_sized or isinstance(values, str | bytes):
            raise InputError(f"column `{name}` is one value, but must have one for each row")
        if isinstance(values, list | tuple) and values and isinstance(values[0], list | tuple):
            values = pd.DataFrame(values).to_numpy()
        table.rows = table.rows if place else len(values)
        if len(values) != table.rows:
            first = next(iter(columns))
            raise InputError(
                f"column `{name}` has {len(values)} rows, but `{first}` has {table.rows}"
            )
        table.add(str(name), values)
    return table
