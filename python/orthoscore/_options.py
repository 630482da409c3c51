"""A method's keywords in; the words of the same command out.

The command line's parser reads those words, so a keyword needs nothing here: its name gives the
option, and the type of its value gives the spelling.
"""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from . import _native
from ._errors import InputError
from ._table import Table

# These take values in the model language, so never a column.
_ASSIGNING = {"set", "at", "null"}
_LITERAL = _ASSIGNING | {"nuisance_error"}
# A longer array is taken for a column of the wrong length, not for the value of a vector.
_MOST_ENTRIES = 50


@cache
def _repeatable(command: str) -> set[str]:
    return {name for name, may_repeat in _native.options(command) if may_repeat}


def words(command: str, keywords: Mapping[str, Any], table: Table | None) -> list[str]:
    """The options. An array that stands for a column is added to the table."""
    written = []
    for keyword, value in keywords.items():
        if value is None or value is False:
            continue
        if keyword in _ASSIGNING and isinstance(value, pd.Series):
            value = value.to_dict()
        option = keyword.replace("_", "-")
        if value is True:
            written.append(f"--{option}")
            continue
        values = _values(keyword, value, None if keyword in _LITERAL else table)
        if len(values) > 1 and option not in _repeatable(command):
            values = [",".join(values)]
        written += [f"--{option}={text}" for text in values]
    return written


def _is_one(value: Any) -> bool:
    is_scalar = isinstance(value, str | bytes) or getattr(value, "shape", None) == ()
    return is_scalar or not isinstance(value, Iterable)


def _is_column(value: Any, table: Table) -> bool:
    is_sized = not _is_one(value) and not isinstance(value, Mapping) and hasattr(value, "__len__")
    return is_sized and len(value) == table.rows > 2


def _values(keyword: str, value: Any, table: Table | None) -> list[str]:
    if isinstance(value, Mapping):
        if keyword == "bind":
            return [f"{name}={_binding(name, items, table)}" for name, items in value.items()]
        entries = [f"{name}={_entry(keyword, name, own, table)}" for name, own in value.items()]
        return [",".join(entries)] if entries else []
    if _is_one(value):
        return [_scalar(keyword, value)]
    if table and _is_column(value, table):
        return table.add_apart(keyword, value)
    _refuse_long(keyword, value, table)
    return [text for item in value for text in _values(keyword, item, table)]


def _scalar(keyword: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, np.generic | np.ndarray):
        value = value.item()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real):
        return repr(float(value)).removesuffix(".0")
    raise TypeError(f"`{keyword}` cannot take a value of type {type(value).__name__}")


def _refuse_long(name: str, value: Any, table: Table | None) -> None:
    """Refuse an array that was meant as a column but cannot be one."""
    if name in _LITERAL or not hasattr(value, "__array__") or len(value) <= 2:
        return
    if table is None:
        raise InputError(f"`{name}` is an array, which needs the data as a frame, not a path")
    raise InputError(f"`{name}` has {len(value)} rows, but the data have {table.rows}")


def _entry(keyword: str, name: str, value: Any, table: Table | None) -> str:
    """The right side of an assignment: a number, a formula, a vector or a column."""
    if _is_one(value):
        return _scalar(keyword, value)
    if table and _is_column(value, table):
        stem = re.sub(r"\W+", "_", f"{keyword}_{name}").rstrip("_")
        return ",".join(table.add_apart(stem, np.ravel(value) if np.ndim(value) > 1 else value))
    if "(" in name or len(value) > _MOST_ENTRIES:
        _refuse_long(keyword if keyword in _LITERAL else name, value, table)
    return "[" + ",".join(_scalar(keyword, item) for item in value) + "]"


def _binding(name: str, items: Any, table: Table | None) -> str:
    """The items of one observed name, between commas."""
    if isinstance(items, str) and table and table.groups:
        parts = items.split(",")
        return ",".join(own for part in parts for own in table.groups.get(part.strip(), [part]))
    if _is_one(items):
        return _scalar("bind", items)
    if table and _is_column(items, table):
        return ",".join(map(_quoted, table.add_apart(name, items)))
    if not all(isinstance(item, str) for item in items):
        _refuse_long(name, items, table)

    def one(item: Any) -> str:
        is_name = isinstance(item, str) and table and item in table.names
        return _quoted(item) if is_name else _binding(name, item, table)

    return ",".join(map(one, items))


def _quoted(column: str) -> str:
    return column if column.isidentifier() else f"`{column}`"
