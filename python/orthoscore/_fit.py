"""The outcome of a fit in; its numbers under the names that statsmodels gives them out."""

import json
import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from . import _native
from ._columns import Floats
from ._errors import InputError
from ._results import Result, by_row

_INFLUENCE = "influence:"


@lru_cache(maxsize=16)
def _labels(*names: str) -> "pd.Index[str]":
    """Making an index is a noticeable part of a small fit."""
    return pd.Index(names)


class Fit(Result):
    """Estimates and their covariance: the targets, the estimated nuisances, then the reports.

    A figure that does not exist, such as the standard error of an estimate on a boundary, is NaN.
    """

    __module__ = "orthoscore"

    def __init__(
        self, outcome: _native.Outcome, index: Any, again: Callable[[], _native.Outcome] | None
    ) -> None:
        super().__init__(outcome)
        self._index = index
        self._again = again

    @cached_property
    def _estimates(self) -> tuple["pd.Index[str]", Floats]:
        names, figures = self._outcome.estimates()
        return _labels(*names), np.frombuffer(figures).reshape(len(names), -1)

    @property
    def _names(self) -> "pd.Index[str]":
        # The labels are shared between fits, and an index's own name can be changed.
        return self._estimates[0].copy()

    def _series(self, column: int) -> "pd.Series[float]":
        return pd.Series(self._estimates[1][:, column].copy(), index=self._names, copy=False)

    @property
    def params(self) -> "pd.Series[float]":
        """The estimates."""
        return self._series(0)

    @property
    def bse(self) -> "pd.Series[float]":
        """The standard errors."""
        return self._series(1)

    @property
    def tvalues(self) -> "pd.Series[float]":
        """The estimates over their standard errors."""
        return self.params / self.bse

    @property
    def pvalues(self) -> "pd.Series[float]":
        """Of the two-sided tests that each value is zero."""
        return self._series(2)

    @property
    def nobs(self) -> int:
        """The rows used."""
        return int(self._fields["n"])

    def conf_int(self, alpha: float | None = None) -> pd.DataFrame:
        """The lower ends of the intervals in column 0, and the upper ends in column 1.

        A score or profile set can be unbounded, or in pieces, of which these are the outer ends.

        Args:
            alpha: One minus the coverage. The default is that of the fit's `level`.
        """
        if alpha is None or math.isclose(1 - alpha, self._fields["level"]):
            return self._ends("ci")
        if not 0 < alpha < 1:
            raise InputError(f"`alpha` is {alpha}, which is not between 0 and 1")
        if self._fields["interval"] != "wald":
            raise InputError(
                f"these intervals invert a test, so fit again with `level={1 - alpha:g}`"
            )
        reach = _native.critical_value(1 - alpha, self._fields["df"]) * self.bse
        return pd.DataFrame({0: self.params - reach, 1: self.params + reach})

    def bands(self) -> pd.DataFrame:
        """The joint bands from `bootstrap`, laid out as `conf_int()` is."""
        if not any("band" in line for line in self._fields["parameters"]):
            raise InputError("this fit has no joint bands, so fit again with `bootstrap=10000`")
        return self._ends("band")

    def _ends(self, key: str) -> pd.DataFrame:
        def ends(line: dict[str, Any]) -> list[float]:
            # JSON has null for an infinite end.
            low, high = line.get(key) or (math.nan, math.nan)
            return [-math.inf if low is None else low, math.inf if high is None else high]

        lines = self._fields["parameters"]
        return pd.DataFrame(np.array([ends(line) for line in lines]), index=self._names)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the estimates."""
        covariance = np.array(self._fields["covariance"], dtype=float)
        return pd.DataFrame(covariance, index=self._names, columns=self._names)

    @property
    def influence(self) -> pd.DataFrame:
        """Each row's influence on each parameter: to first order, the error is their mean.

        There is a row for each of the data, with NaN where it was dropped. Unless functions were
        learned, the first use fits again, so the data must not have changed.
        """
        own = self._by_row.loc[:, self._by_row.columns.str.startswith(_INFLUENCE)]
        return own.rename(columns=lambda name: name.removeprefix(_INFLUENCE))

    @property
    def predictions(self) -> pd.DataFrame:
        """Each row's fold, and its held-out prediction of each function, at the estimate."""
        if not self._fields["cross_fit"]:
            raise InputError("this fit learned no function, so it has no predictions")
        return self._by_row.loc[:, ~self._by_row.columns.str.startswith(_INFLUENCE)]

    @cached_property
    def _by_row(self) -> pd.DataFrame:
        kept = by_row(self._outcome, self._index)
        if len(kept.columns):
            return kept
        if self._again is None:
            raise InputError("a fit is pickled without its data, so read `influence` before that")
        outcome = self._again()
        fields = json.loads(outcome.json())
        if any(fields[key] != self._fields[key] for key in ("parameters", "n", "dropped")):
            raise InputError(
                "the data have changed since the fit, so its influence values are lost"
            )
        return by_row(outcome, self._index)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_again": None}
