"""One column of NumPy, pandas, polars or PyArrow in; its numbers, or its codes and levels, out."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Past this, floats merge whole numbers, which may be identifiers.
_EXACT = 2**53
# Rows that are gathered at a time, so that a row-major matrix is read from memory once.
_BLOCK = 4096
# A column of dates is often held as timestamps.
_MIDNIGHT = " 00:00:00"


class Text(NamedTuple):
    """A column of labels. A code outside the levels is a missing value."""

    codes: NDArray[np.uint32]
    levels: list[str]
    # Whether the levels stand as they are, rather than being read like the cells of a file.
    is_declared: bool


def library(value: object) -> str:
    """The package among pandas, polars, PyArrow and Dask that a value's class comes from, if any."""
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow", "dask")), "")


def contiguous(columns: Sequence[NDArray[Any] | Text]) -> list[Floats | Text]:
    """The numbers among some columns as contiguous floats. Those that are so are not copied."""
    converted = list(columns)
    strided = []
    for place, values in enumerate(converted):
        if isinstance(values, Text):
            continue
        flags = values.flags
        if flags.c_contiguous or len(values) <= _BLOCK:
            converted[place] = values.astype(float, copy=not (flags.c_contiguous and flags.aligned))
        else:
            converted[place] = target = np.empty(len(values))
            strided.append((target, values))
    for start in range(0, max((len(target) for target, _ in strided), default=0), _BLOCK):
        rows = slice(start, start + _BLOCK)
        for target, values in strided:
            target[rows] = values[rows]
    return converted


def read(column: Any) -> NDArray[Any] | Text:
    """Numbers of any type and layout, with NaN for a missing value, or text."""
    if isinstance(column, np.ndarray):
        return _from_numpy(column)
    if isinstance(column, pd.Series):
        return _from_pandas(column)
    match library(column):
        case "pandas":
            return _from_pandas(pd.Series(column))
        case "polars":
            return _from_polars(column)
        case "pyarrow":
            return _from_arrow(column)
        case _:
            return _from_numpy(np.asarray(column))


def _label(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value)


def _text(codes: Any, levels: Iterable[object], is_declared: bool = False) -> Text:
    labels = list(map(_label, levels))
    if all(label.endswith(_MIDNIGHT) for label in labels):
        labels = [label.removesuffix(_MIDNIGHT) for label in labels]
    return Text(np.asarray(codes).astype(np.uint32), labels, is_declared)


def _factorised(column: Any) -> Text:
    return _text(*pd.factorize(pd.Series(column, dtype=column.dtype, copy=False)))


def _sorted_categories(codes: NDArray[Any], levels: list[Any]) -> Text:
    """Categories whose stored order is an accident. A missing value has the code -1."""
    order = sorted({level for level in levels if level is not None})
    rank = {level: place for place, level in enumerate(order)}
    renamed = np.array([rank.get(level, -1) for level in [*levels, None]])
    return _text(renamed[codes], order, is_declared=True)


def _is_long(least: Any, most: Any) -> bool:
    return not pd.isna(most) and (int(most) > _EXACT or int(least) < -_EXACT)


def _from_numpy(values: NDArray[Any]) -> NDArray[Any] | Text:
    if values.ndim != 1:
        raise TypeError(f"it has {values.ndim} dimensions")
    if isinstance(values, np.ma.MaskedArray):
        plain, mask = _from_numpy(values.data), np.ma.getmaskarray(values)
        if isinstance(plain, Text):
            return _text(np.where(mask, len(plain.levels), plain.codes), [*plain.levels, ""])
        return np.where(mask, np.nan, plain)
    kind = values.dtype.kind
    if kind in "iu" and values.itemsize == 8 and len(values):
        return _factorised(values) if _is_long(values.min(), values.max()) else values
    if kind in "biuf":
        return values
    return _factorised(values if kind in "OmM" else values.astype(object))


def _from_pandas(column: Any) -> NDArray[Any] | Text:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(column.values)
    if isinstance(dtype, pd.CategoricalDtype):
        return _text(column.array.codes, dtype.categories, is_declared=True)
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(column.array.__arrow_array__())
    if dtype.kind in "bf" or dtype.kind in "iu" and not _is_long(column.min(), column.max()):
        return np.asarray(column.to_numpy(dtype=float, na_value=np.nan))
    return _factorised(column)


def _from_polars(column: Any) -> NDArray[Any] | Text:
    import polars as pl

    dtype = column.dtype
    if dtype.is_numeric() or dtype == pl.Boolean:
        if not (dtype.is_integer() and _is_long(column.min(), column.max())):
            return np.asarray(column.cast(pl.Float64).to_numpy())
    elif dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
        return _factorised(pd.Series(column.to_list(), dtype=object))
    if dtype != pl.Enum:
        column = column.cast(pl.String)
        column = column.cast(pl.Enum(column.drop_nulls().unique().sort()))
    codes = column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    return _text(codes, column.dtype.categories, is_declared=dtype in (pl.Enum, pl.Categorical))


def _from_arrow(column: Any) -> NDArray[Any] | Text:
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind, types = column.type, pa.types
    is_short = types.is_integer(kind) and not _is_long(*pc.min_max(column).as_py().values())
    if is_short or types.is_floating(kind) or types.is_boolean(kind) or types.is_null(kind):
        return np.asarray(column.cast(pa.float64()).to_numpy(zero_copy_only=False))
    if types.is_nested(kind):
        raise TypeError(f"it holds {kind}")
    encoded = column if types.is_dictionary(kind) else column.dictionary_encode()
    codes = encoded.indices.cast(pa.int64()).fill_null(-1).to_numpy()
    levels = encoded.dictionary.to_pylist()
    if not types.is_dictionary(kind):
        return _text(codes, levels)
    return _text(codes, levels, True) if kind.ordered else _sorted_categories(codes, levels)
