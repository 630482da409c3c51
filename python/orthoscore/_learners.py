"""scikit-learn estimators in; learners that the extension module can train on each fold out."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from ._columns import Floats
from ._errors import InputError


class Estimator(Protocol):
    """A regressor with `predict`, or a classifier with `predict_proba`, as in scikit-learn."""

    def fit(self, X: Any, y: Any, /) -> Any: ...


class Learner:
    """An estimator for the function of one name or, with no name, for all the others."""

    def __init__(self, estimator: Any, function: str | None) -> None:
        if isinstance(estimator, type):
            raise TypeError(f"`learner` needs an instance, as in `{estimator.__name__}()`")
        self.name = type(estimator).__name__
        if not hasattr(estimator, "fit"):
            raise TypeError(f"a learner needs a `fit` method, and {self.name} has none")
        self.function = function
        self.is_used = False
        self._estimator = estimator

    def train(
        self, label: str, arguments: bytearray, targets: bytearray, weights: bytearray | None
    ) -> Callable[[bytearray], Floats]:
        """Fit a clone, and return the function that predicts with it."""
        from sklearn.base import clone

        self.is_used = True
        y = np.frombuffer(targets)
        x = np.frombuffer(arguments).reshape(len(y), -1)
        width = x.shape[1]
        with self._noting(label):
            estimator = clone(self._estimator, safe=False)
            if weights is None:
                estimator.fit(x, y)
            else:
                estimator.fit(x, y, **{_weight_keyword(estimator): np.frombuffer(weights)})

        def predict(arguments: bytearray) -> Floats:
            rows = np.frombuffer(arguments).reshape(-1, width)
            with self._noting(label):
                values = np.array(self._mean(estimator, rows, label), dtype=float).ravel()
            if len(values) != len(rows) or not np.isfinite(values).all():
                raise InputError(
                    f"`{self.name}` must predict one finite number for each row of `{label}`"
                )
            return values

        return predict

    def _mean(self, estimator: Any, rows: Floats, label: str) -> Any:
        if not hasattr(estimator, "classes_"):
            return estimator.predict(rows)
        if not hasattr(estimator, "predict_proba"):
            raise InputError(
                f"`{label}` is a mean, and the classifier `{self.name}` has no `predict_proba`"
            )
        return estimator.predict_proba(rows) @ np.asarray(estimator.classes_, dtype=float)

    @contextmanager
    def _noting(self, label: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            error.add_note(f"while `{self.name}` was learning `{label}`")
            raise


def _weight_keyword(estimator: Any) -> str:
    """A pipeline takes weights under the name of its last step."""
    if not hasattr(estimator, "steps"):
        return "sample_weight"
    name, last = estimator.steps[-1]
    return f"{name}__{_weight_keyword(last)}"


def separate(learner: Any) -> tuple[str | None, list[Learner]]:
    """The `learner` keyword as the name of a built-in learner and the caller's own."""
    if learner is None or isinstance(learner, str):
        return learner, []
    if not isinstance(learner, Mapping):
        return None, [Learner(learner, None)]
    own = [Learner(value, name) for name, value in learner.items() if name != "*"]
    builtin, for_all = separate(learner.get("*"))
    return builtin, own + for_all
