"""The outcome of a fit in; its numbers under the names that statsmodels gives them out."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from . import _native
from ._results import Result


class Fit(Result):
    """Estimates and their covariance: the targets, the estimated nuisances, then the reports.

    A figure that does not exist, such as the standard error of an estimate on a boundary, is NaN.
    """

    __module__ = "orthoscore"

    def __init__(self, outcome: _native.Outcome, index: Any = None) -> None:
        super().__init__(outcome)
        self._index = index

    def _numbers(self, key: str) -> Any:
        return np.array([line[key] for line in self._fields["parameters"]], dtype=float)

    def _series(self, key: str) -> "pd.Series[float]":
        return pd.Series(self._numbers(key), index=self._names, copy=False)

    @cached_property
    def _names(self) -> "pd.Index[str]":
        return pd.Index([line["name"] for line in self._fields["parameters"]], dtype=object)

    @property
    def params(self) -> "pd.Series[float]":
        """The estimates."""
        return self._series("estimate")

    @property
    def bse(self) -> "pd.Series[float]":
        """The standard errors."""
        return self._series("std_error")

    @property
    def tvalues(self) -> "pd.Series[float]":
        """The estimates over their standard errors."""
        return self.params / self.bse

    @property
    def pvalues(self) -> "pd.Series[float]":
        """Of the two-sided tests that each value is zero."""
        return self._series("p_value")

    @property
    def nobs(self) -> int:
        """The rows used."""
        return int(self._fields["n"])

    def conf_int(self) -> pd.DataFrame:
        """The lower ends of the intervals in column 0, and the upper ends in column 1."""
        ends = [line["ci"] or [None, None] for line in self._fields["parameters"]]
        return pd.DataFrame(np.array(ends, dtype=float), index=self._names)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the estimates."""
        covariance = np.array(self._fields["covariance"], dtype=float)
        return pd.DataFrame(covariance, index=self._names, columns=self._names)
