"""Efficient scores, orthogonality checks and estimates from a model file.

Start from a :class:`Model`::

    fit = orthoscore.Model("logit").fit(frame, bind={"y": "grade", "x": "1,gpa"})
    print(fit.summary())
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._errors import Error, InputError, InternalError, RefusalError
from ._native import VERSION as __version__

if TYPE_CHECKING:
    from ._fit import Fit
    from ._model import Model, models
    from ._results import Check, Code, Derivation, Simulation, Study, Summary

__all__ = [
    "Check",
    "Code",
    "Derivation",
    "Error",
    "Fit",
    "InputError",
    "InternalError",
    "Model",
    "RefusalError",
    "Simulation",
    "Study",
    "Summary",
    "__version__",
    "models",
]

if not TYPE_CHECKING:
    # The command needs none of these, and importing NumPy and pandas would slow its start.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = {"Fit": "._fit", "Model": "._model", "models": "._model"}.get(name, "._results")
        globals()[name] = getattr(import_module(module, __name__), name)
        return globals()[name]

    def __dir__():
        return __all__
