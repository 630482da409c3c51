"""Each method against the command of the same name."""

import inspect
import json
import pickle

import numpy as np
import orthoscore
import pandas as pd
import pytest
from orthoscore import InputError, Model, RefusalError, _native

COMMANDS = ["derive", "check", "fit", "codegen", "simulate", "study"]


def untimed(fields):
    assert set(fields["timing"]) == {"read_s", "compute_s"}
    return {key: value for key, value in fields.items() if key != "timing"}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_has_a_keyword_and_every_keyword_an_option(name):
    # A result has a method for each format.
    options = {option.replace("-", "_") for option, _ in _native.options(name)} - {"format"}
    keywords = set(inspect.signature(getattr(Model, name)).parameters) - {"self"}
    if name == "fit":
        keywords.remove("data")
    assert {"rows" if keyword == "n" else keyword for keyword in keywords} == options


CASES = [
    (
        "derive bivariate_normal --set rho=-0.25 --order 1",
        {"set": {"rho": np.float64(-0.25)}, "order": 1},
    ),
    (
        "derive logit --set b=[1e-7,2] --at y=1,x[1]=1,x[2]=0.4 --at y=0,x[1]=1,x[2]=-2",
        {
            "set": {"b": np.array([1e-7, 2])},
            "at": [{"y": 1, "x[1]": 1, "x[2]": 0.4}, {"y": False, "x[1]": 1, "x[2]": -2}],
        },
    ),
    ("derive partially_linear --equation naive", {"equation": "naive"}),
    ("check partially_linear --truth unequal_variance", {"truth": "unequal_variance"}),
    ("codegen logit --lang c --main --set p=2", {"lang": "c", "main": True, "set": pd.Series({"p": 2})}),
    ("simulate missing_outcome -n 20 --seed 4", {"n": 20, "seed": 4}),
    (
        "study bivariate_normal -n 50 --replicates 9 --nuisance-error=-0.1,0.3 --threads 1",
        {"n": 50, "replicates": 9, "nuisance_error": [-0.1, 0.3], "threads": 1},
    ),
    (
        "study bivariate_normal -n 50 --replicates 9 --nuisance-error",
        {"n": 50, "replicates": 9, "nuisance_error": True},
    ),
]


@pytest.mark.parametrize(("line", "keywords"), CASES)
def test_a_result_is_that_of_the_command(command, line, keywords):
    name, model, *_ = words = line.split()
    result = getattr(Model(model), name)(**keywords)
    printed = json.loads(command(*words, "--format", "json").stdout)
    for own in (result, pickle.loads(pickle.dumps(result))):
        assert untimed(own.to_dict()) == untimed(printed)
        assert str(own) == command(*words).stdout


def test_a_fit_is_that_of_the_command(command, frame, tmp_path):
    path = tmp_path / "-odd name.csv"
    frame.to_csv(path, index=False)
    words = ["fit", "partially_linear", path, "--bind", "x=x1,x2^2", "--folds", 3, "--level", 0.9]
    printed = untimed(json.loads(command(*words, "--format", "json").stdout))
    for data, x in [(frame, "x1,x2^2"), (path, ["x1", "x2^2"]), (str(path), ("x1", "x2^2"))]:
        fit = Model("partially_linear").fit(data, bind={"x": x}, folds=3, level=0.9)
        assert untimed(fit.to_dict()) == printed
    assert fit.summary() == command(*words).stdout


def test_a_model_is_a_name_a_path_or_text(root):
    path = root / "models" / "logit.score"
    models = [Model("logit"), Model(path), Model(str(path)), Model(path.read_text())]
    models.append(pickle.loads(pickle.dumps(models[0])))
    assert {model.source for model in models} == {path.read_text()}
    assert set(orthoscore.models()) == {own.stem for own in path.parent.iterdir()}


def test_files_are_written(tmp_path):
    simulation = Model("logit").simulate(5, output=tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_text() == str(simulation)
    assert simulation.to_pandas().to_numpy().T.tolist() == simulation.to_dict()["columns"]
    code = Model("logit").codegen("r", output=tmp_path / "solver.R")
    assert (tmp_path / "solver.R").read_text() == code


def test_a_failed_check_is_false(command):
    check = Model("partially_linear").check()
    assert check.verdicts["naive"] == "not_orthogonal"
    assert not check
    assert Model("partially_linear").check(equation="robinson")
    assert command("check", "partially_linear").returncode == 1


@pytest.mark.parametrize(
    ("case", "kind", "status"), [("bad_name", InputError, 2), ("bad_unidentified", RefusalError, 3)]
)
def test_an_exception_carries_the_diagnostic(command, root, case, kind, status):
    path = root / "tests" / "derive" / "cases" / f"{case}.score"
    with pytest.raises(kind) as caught:
        Model(path).derive()
    printed = command("derive", path)
    assert printed.returncode == status
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert type(error) is kind
        assert error.diagnostic == printed.stderr.rstrip("\n") == f"error: {error}"
        assert str(error).startswith(error.message)


@pytest.mark.parametrize(
    ("keywords", "kind", "cause"),
    [
        ({"vcov": "robust"}, InputError, "possible values: sandwich"),
        ({"level": 95}, InputError, "not between 0 and 1"),
        ({"folds": -1}, InputError, "folds"),
        ({"threads": 0}, InputError, "threads"),
        ({"equation": True}, InputError, "equation"),
        ({"equation": "--help"}, InputError, "--help"),
        ({"level": object()}, TypeError, "`level` cannot take"),
        ({"bind": {"x": []}}, InputError, "empty item"),
        ({"bind": {"y": np.ones(9)}}, InputError, "has 9 rows, but the data have 600"),
        ({"given": {"m": np.ones(599)}}, InputError, "has 599 rows"),
        ({"set": {"theta": float("nan")}}, InputError, "nan"),
    ],
)
def test_a_bad_keyword_is_named(frame, keywords, kind, cause):
    with pytest.raises(kind, match=cause):
        Model("partially_linear").fit(frame, **keywords)
