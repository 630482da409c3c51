"""An outcome of the extension module in; a result that prints, displays and pickles out."""

import copy
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from . import _native, _notebook
from ._columns import Floats


def by_row(outcome: _native.Outcome, index: Any = None) -> pd.DataFrame:
    """What an outcome holds for each row, in memory of its own."""
    columns = {name: np.frombuffer(cells) for name, cells in outcome.columns()}
    return pd.DataFrame(columns, index=index, copy=False)


@dataclass(frozen=True)
class _Saved:
    """Every form of an outcome, which stands in for it after pickling."""

    forms: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("forms", ()):
            raise AttributeError(name)
        return lambda: copy.deepcopy(self.forms[name])


class Summary(str):
    """The text that the command prints. It shows without quotes, and as a table in a notebook."""

    __module__ = "orthoscore"
    _result: "Result"

    def as_text(self) -> str:
        """The plain text."""
        return str.__str__(self)

    def as_html(self) -> str:
        """The same as a fragment of HTML."""
        return self._result._repr_html_()

    __repr__ = as_text
    _repr_html_ = as_html


class Result:
    """What a command returns. Each key of `to_dict()` is an attribute too."""

    def __init__(self, outcome: _native.Outcome) -> None:
        self._outcome = outcome

    def to_dict(self) -> dict[str, Any]:
        """The command's JSON, as a new dict."""
        fields: dict[str, Any] = json.loads(self._outcome.json())
        return fields

    def summary(self) -> Summary:
        """The command's text."""
        summary = Summary(self._outcome.text())
        summary._result = self
        return summary

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return self.to_dict()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            # This raises the usual error, or the one that a property of that name raised.
            return object.__getattribute__(self, name)
        return self._fields[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __str__(self) -> str:
        return self._outcome.text()

    def __repr__(self) -> str:
        return str(self)

    def to_html(self) -> str:
        """The page that `report` writes. For `derive` and `check`, only `report` adds the pictures."""
        return self._outcome.page() or self._repr_html_()

    def _repr_html_(self) -> str:
        return _notebook.fragment(self.to_html())

    def __getstate__(self) -> dict[str, Any]:
        names = (name for name in dir(_native.Outcome) if not name.startswith("_"))
        saved = _Saved({name: getattr(self._outcome, name)() for name in names})
        return {**vars(self), "_outcome": saved}


class Derivation(Result):
    """The efficient score of a model with its bound, or the repair of an equation."""

    __module__ = "orthoscore"

    @property
    def information(self) -> Floats:
        """The efficient information of one observation."""
        return np.array(self._fields["information"], dtype=float)

    @property
    def variance_bound(self) -> Floats:
        """The inverse of the information."""
        return np.array(self._fields["variance_bound"], dtype=float)

    def latex(self) -> str:
        """A whole LaTeX document."""
        return self._outcome.latex() or ""

    def _repr_latex_(self) -> str:
        return _notebook.formulas(self.latex())


class Check(Result):
    """A verdict on each equation. It is true if all are orthogonal."""

    __module__ = "orthoscore"

    @property
    def verdicts(self) -> dict[str, str]:
        """Each equation's verdict, such as `"orthogonal"` or `"not_orthogonal"`, by its name."""
        return {own["name"]: own["verdict"] for own in self._fields["equations"]}

    @property
    def passed(self) -> bool:
        """Whether every equation is orthogonal."""
        return all(verdict == "orthogonal" for verdict in self.verdicts.values())

    def __bool__(self) -> bool:
        return self.passed


class Study(Result):
    """The bias, spread, coverage and efficiency of each estimator over simulated samples."""

    __module__ = "orthoscore"

    def to_pandas(self) -> pd.DataFrame:
        """A row for each estimator and target. Each `_mc_error` is a Monte Carlo error."""
        rows = []
        for line in self._fields["estimators"]:
            for target, measures in zip(self._fields["targets"], line["targets"], strict=True):
                row = {"estimator": line["name"], "target": target}
                row |= {key: line[key] for key in ("nuisance_error", "failed")}
                for name, own in measures.items():
                    if isinstance(own, dict):
                        row |= {name: own["value"], f"{name}_mc_error": own["error"]}
                rows.append(row)
        return pd.DataFrame(rows)


class Simulation(Result):
    """Simulated rows, which `Model.fit` takes as they are. `str()` gives CSV."""

    __module__ = "orthoscore"

    def to_pandas(self) -> pd.DataFrame:
        """The rows as a new frame, with `x1`, `x2` and so on for a vector `x`."""
        return by_row(self._outcome)

    def __repr__(self) -> str:
        return repr(self.to_pandas())

    def _repr_html_(self) -> str:
        return self.to_pandas().to_html(max_rows=10)


class Code(str):
    """The source of a standalone solver."""

    __module__ = "orthoscore"
    _json: str

    @classmethod
    def _of(cls, outcome: _native.Outcome) -> Self:
        text = outcome.json()
        code = cls(json.loads(text)["source"])
        code._json = text
        return code

    def to_dict(self) -> dict[str, Any]:
        """The command's JSON, as a new dict."""
        fields: dict[str, Any] = json.loads(self._json)
        return fields
