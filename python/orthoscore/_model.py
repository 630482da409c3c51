"""A model's text, path or name in; a `Model`, whose methods are the commands, out."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from . import _learners, _native, _options
from ._dask import Partitioned, is_partitioned
from ._errors import InputError
from ._fit import Fit
from ._learners import Estimator
from ._notebook import plain_html
from ._results import Check, Code, Derivation, Simulation, Study
from ._table import Table, as_table

Path: TypeAlias = str | os.PathLike[str]
# As on the command line, or a dict of numbers, vectors and formulas.
Values: TypeAlias = str | Mapping[str, Any]
Bindings: TypeAlias = Mapping[str, Any] | str | Sequence[str]
# The name of a column, or an array with a value for each row.
Column: TypeAlias = str | Iterable[Any]
Learners: TypeAlias = str | Estimator | Mapping[str, str | Estimator]

# The keywords that write a file.
_WRITING = ("save", "report")


def models() -> dict[str, str]:
    """The name of each built-in model, with a line about it."""
    return dict(_native.builtin_models())


def _is_source(text: str) -> bool:
    """No path has a line break, and a model has a space and at least a target."""
    return "\n" in text or "target " in text and not os.path.exists(text)


class Model:
    """A statistical model.

    Each method is the command of the same name, and each keyword is one of its options, with `_`
    for `-`. `None` leaves an option at the command's default. All methods take these:

    - `set`: values that override the model's, as in `{"rho": 0.9, "b": [1, 2]}`.
    - `seed`: the seed of every random choice, which has a fixed default.
    - `threads`: how many to use. Results do not depend on it.

    `derive`, `check`, `fit` and `study` also take `report`, an HTML file to write a page to.

    Args:
        source_or_path_or_name: The text of a model, its file, or the name of a built-in one.

    Raises:
        InputError: From any method too, if the options, the model or the data is wrong.
        RefusalError: From any method, if the mathematics refuses.
    """

    __module__ = "orthoscore"

    def __init__(self, source_or_path_or_name: Path) -> None:
        given = source_or_path_or_name
        if isinstance(given, str) and _is_source(given):
            self._native = _native.Model("model", given)
        else:
            self._native = _native.Model.load(given)

    @property
    def source(self) -> str:
        """The model's text."""
        return self._native.text

    @property
    def targets(self) -> list[str]:
        """The names of the targets, as declared."""
        return self._native.targets

    def derive(
        self,
        *,
        at: Values | Sequence[Values] | None = None,
        equation: str | None = None,
        order: Literal[1, 2] | None = None,
        truth: str | None = None,
        data: Any = None,
        sheet: str | None = None,
        bind: Bindings | None = None,
        report: Path | None = None,
        set: Values | None = None,
        seed: int | None = None,
        threads: int | None = None,
    ) -> Derivation:
        """Derive the efficient score and the variance bound, or repair an equation.

        Args:
            at: A point of the data, or several, at which to evaluate the scores.
            equation: The equation to repair.
            order: 2 asks for second-order orthogonality.
            truth: The `truth` block to evaluate at. The default is the first.
            data: Rows whose covariates replace the truth's law for them, as `fit` takes them.
            sheet: The sheet to read, if `data` is a workbook.
            bind: Expressions over their columns, as in `fit`.
        """
        return Derivation(self._run("derive", locals())[0])

    def check(
        self,
        *,
        equation: str | None = None,
        order: Literal[1, 2] | None = None,
        truth: str | None = None,
        data: Any = None,
        sheet: str | None = None,
        bind: Bindings | None = None,
        report: Path | None = None,
        set: Values | None = None,
        seed: int | None = None,
        threads: int | None = None,
    ) -> Check:
        """Check that each equation is unbiased and Neyman orthogonal. A failure is no exception.

        Args:
            equation: The only equation to check.
            order: 2 requires second derivatives in the nuisance to vanish too.
            truth: The `truth` block to evaluate at. The default is the first.
            data: Rows whose covariates replace the truth's law for them, as `fit` takes them.
            sheet: The sheet to read, if `data` is a workbook.
            bind: Expressions over their columns, as in `fit`.
        """
        return Check(self._run("check", locals())[0])

    def fit(
        self,
        data: Any,
        *,
        sheet: str | None = None,
        bind: Bindings | None = None,
        given: Values | None = None,
        equation: str | None = None,
        vcov: str | None = None,
        ties: Literal["efron", "breslow"] | None = None,
        level: float | None = None,
        cluster: Column | None = None,
        weights: Column | None = None,
        frequency_weights: Column | None = None,
        lags: int | None = None,
        time: Column | None = None,
        interval: Literal["wald", "score", "profile"] | None = None,
        bootstrap: int | None = None,
        null: Values | Sequence[Values] | None = None,
        learner: Learners | None = None,
        folds: int | None = None,
        repeats: int | None = None,
        fold_column: Column | None = None,
        save: Path | None = None,
        report: Path | None = None,
        set: Values | None = None,
        seed: int | None = None,
        threads: int | None = None,
    ) -> Fit:
        """Estimate the parameters from data.

        Args:
            data: A frame of pandas, polars, PyArrow or Dask, a dict of arrays, a `Simulation`, or a
                path.
                Columns of floats are read in place, so no other thread may write to them meanwhile.
            sheet: The sheet to read, if `data` is a workbook.
            bind: Expressions over the columns for each observed name, as in
                `{"y": "grade", "x": [1, "age", "age^2"]}`. The default is the column of that name.
            given: Nuisances to plug in: numbers, formulas, columns or arrays of predictions.
            equation: The equation to solve instead of the efficient score.
            vcov: `"sandwich"` (the default), `"model"`, `"hc1"`, `"hc3"` or `"newey-west"`.
            ties: How a partial likelihood treats tied events.
            level: The coverage of the intervals. The default is 0.95.
            cluster: A column or an array of cluster labels, or a list of two.
            weights: Sampling weights: the inverse of each row's chance of being drawn.
            frequency_weights: How many observations each row stands for.
            lags: Those of Newey and West's variance.
            time: The order in time for that variance. The default is that of the rows.
            interval: The test that the targets' intervals and p-values come from.
            bootstrap: Add joint bands from so many draws of a multiplier bootstrap.
            null: Equalities to test together, as in `{"b[age]": 0}`. A list gives several tests.
            learner: `"auto"`, `"linear"`, `"lasso"` or `"boosting"`; a scikit-learn estimator; or a
                dict of estimators by the name of the function, with `"*"` for the rest.
            folds: Each row is predicted from the rows outside its fold. The default is 5.
            repeats: Average over this many random divisions into folds.
            fold_column: Take the folds from this column or array.
            save: Write each row's influence values, fold and predictions to this CSV file.
        """
        arguments = dict(locals())
        outcome, table = self._run("fit", arguments, by_row=self._native.learns)
        again = arguments | dict.fromkeys(_WRITING)
        return Fit(
            outcome, table.index if table else None, lambda: self._run("fit", again, by_row=True)[0]
        )

    def codegen(
        self,
        lang: Literal["rust", "c", "python", "r"],
        *,
        equation: str | None = None,
        ties: Literal["efron", "breslow"] | None = None,
        main: bool = False,
        output: Path | None = None,
        set: Values | None = None,
        seed: int | None = None,
        threads: int | None = None,
    ) -> Code:
        """Generate a standalone solver in one file.

        Args:
            lang: The language of the solver.
            equation: The equation to solve instead of the efficient score.
            ties: How a partial likelihood treats events at the same time.
            main: Make it a program too, which reads a CSV file and prints JSON.
            output: Also write the source to this file.
        """
        return Code._of(self._run("codegen", locals())[0])

    def simulate(
        self,
        n: int | None = None,
        *,
        truth: str | None = None,
        output: Path | None = None,
        set: Values | None = None,
        seed: int | None = None,
        threads: int | None = None,
    ) -> Simulation:
        """Draw a sample from a truth.

        Args:
            n: The number of rows. The default is 1,000.
            truth: The `truth` block to draw from. The default is the first.
            output: Also write the rows to this CSV file.
        """
        return Simulation(self._run("simulate", locals())[0])

    def study(
        self,
        n: int | None = None,
        *,
        replicates: int | None = None,
        equation: str | None = None,
        nuisance_error: bool | float | Iterable[float] | None = None,
        vcov: str | None = None,
        level: float | None = None,
        learner: Learners | None = None,
        folds: int | None = None,
        truth: str | None = None,
        report: Path | None = None,
        set: Values | None = None,
        seed: int | None = None,
        threads: int | None = None,
    ) -> Study:
        """Measure the bias, spread, coverage and efficiency of each estimator by simulation.

        Args:
            n: The number of rows in a sample. The default is 1,000.
            replicates: The number of samples. The default is 500.
            equation: The only equation to study.
            nuisance_error: Plug in nuisances that are wrong by each of these sizes, instead of
                estimating them. `True` takes 0.1, 0.2 and 0.4.
            truth: The `truth` block to draw from. The default is the first.

        The other keywords are those of `fit`.
        """
        return Study(self._run("study", locals())[0])

    def _run(
        self, command: str, arguments: dict[str, Any], by_row: bool = False
    ) -> tuple[_native.Outcome, Table | None]:
        """`arguments` are those of the method that is named for the command."""
        keywords = {name: value for name, value in arguments.items() if value is not None}
        del keywords["self"]
        keywords["rows"] = keywords.pop("n", None)
        keywords["learner"], learners = _learners.separate(keywords.get("learner"))
        data, table, places = keywords.get("data"), None, ["model"]
        if not isinstance(data, str | os.PathLike) and (data is not None or command == "fit"):
            data = data.to_pandas() if isinstance(data, Simulation) else data
            table = Partitioned(data) if is_partitioned(data) else as_table(data)
            # The command reads the table in place of this path.
            keywords["data"] = "data"
        if command == "fit":
            places.append(os.fsdecode(keywords.pop("data")))
        words = [command, *_options.words(command, keywords, table), "--", *places]
        outcome = self._native.run(words, table, learners, by_row)
        if learners and not any(learner.is_used for learner in learners):
            raise InputError(
                f"`{learners[0].name}` has nothing to learn: "
                "this fit needs no conditional mean that it could estimate"
            )
        return outcome, table

    def __repr__(self) -> str:
        return self.source

    def _repr_html_(self) -> str:
        return plain_html(self.source)

    def __getstate__(self) -> tuple[str, str]:
        return self._native.name, self._native.text

    def __setstate__(self, state: tuple[str, str]) -> None:
        self._native = _native.Model(*state)
