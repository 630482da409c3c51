"""Results against statsmodels, and as a notebook shows them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from orthoscore import InputError, Model
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

BIND = {"x": "1,x1,x2"}
NAMES = ["b[1]", "b[x1]", "b[x2]"]


def design(frame):
    return sm.add_constant(frame[["x1", "x2"]]).set_axis(NAMES, axis=1)


@pytest.mark.parametrize("case", ["logit", "hc3", "cluster", "newey-west", "weights"])
def test_a_fit_reads_like_that_of_statsmodels(frame, case):
    x, firm, weights = design(frame), np.arange(600) // 40, np.exp(frame.x3)
    if case == "logit":
        fit = Model("logit").fit(frame, bind=BIND | {"y": "d"})
        peer = sm.Logit(frame.d, x).fit(cov_type="HC0", disp=0)
    else:
        ours, kind, theirs = {
            "hc3": ({"vcov": "hc3"}, "HC3", {}),
            "cluster": ({"cluster": firm, "vcov": "hc1"}, "cluster", {"groups": firm}),
            "newey-west": ({"vcov": "newey-west", "lags": 3}, "HAC", {"maxlags": 3}),
            "weights": ({"weights": weights}, "HC0", {}),
        }[case]
        fit = Model("least_squares").fit(frame, bind=BIND, **ours)
        peer = sm.WLS(frame.y, x, ours.get("weights", 1.0))
        peer = peer.fit(cov_type=kind, cov_kwds=theirs, use_t=case == "cluster")
    close = {"rtol": 1e-7, "atol": 0}
    for name in ("params", "bse", "tvalues", "pvalues"):
        assert_series_equal(getattr(fit, name), getattr(peer, name), **close)
    assert_frame_equal(fit.cov_params(), peer.cov_params(), **close)
    assert_frame_equal(fit.conf_int(), peer.conf_int(), **close)
    assert_frame_equal(fit.conf_int(0.2), peer.conf_int(0.2), **close)
    assert fit.nobs == peer.nobs


def test_lists_give_two_ways_of_clustering_and_several_tests(frame):
    frame = frame.assign(
        firm=np.arange(600) // 40, day=pd.to_datetime(np.arange(600) % 40, unit="D")
    )
    nulls = [{"b[x1]": 0, "b[x2]": 0.5}, "b[x1]=b[x2]"]
    model = Model("least_squares")
    fit = model.fit(frame, bind=BIND, cluster=["firm", "day"], null=nulls, bootstrap=200)
    assert [own["count"] for own in fit.clusters] == [15, 40]
    assert [own["df"] for own in fit.tests] == [2, 1]
    assert fit.bands().to_numpy().tolist() == [own["band"] for own in fit.parameters]
    for arrays in ([frame.firm, frame.day], frame[["firm", "day"]]):
        assert_series_equal(model.fit(frame, bind=BIND, cluster=arrays).bse, fit.bse)


def test_an_unbounded_set_has_infinite_ends(frame):
    model = Model("observe y, d, z\ntarget b\nE[(y - b*d)*z] = 0")
    noise = np.random.default_rng(0).normal(size=600)
    fit = model.fit(frame, bind={"z": noise}, interval="score")
    assert fit.conf_int().loc["b"].tolist() == [-np.inf, np.inf]
    with pytest.raises(InputError, match="level=0.9"):
        fit.conf_int(0.1)


def test_influence_values_follow_the_rows(frame):
    frame = frame.set_axis(frame.index * 2 + 1)
    frame.loc[5, "x1"] = np.nan
    fit = Model("least_squares").fit(frame, bind=BIND)
    x = design(frame.dropna())
    wanted = x.mul(sm.OLS(frame.y[x.index], x).fit().resid, axis=0) @ np.linalg.inv(x.T @ x / 599)
    assert_frame_equal(fit.influence, wanted.set_axis(NAMES, axis=1).reindex(frame.index))
    assert_frame_equal(pickle.loads(pickle.dumps(fit)).influence, fit.influence)


def test_influence_values_never_come_from_other_data(frame):
    fit = Model("least_squares").fit(frame, bind=BIND)
    with pytest.raises(InputError, match="pickled"):
        _ = pickle.loads(pickle.dumps(fit)).influence
    frame.loc[0, "y"] += 1
    with pytest.raises(InputError, match="have changed"):
        _ = fit.influence


def test_predictions_are_held_out(frame):
    fit = Model("partially_linear").fit(frame, learner=LinearRegression(), fold_column="fold")
    fit, x = pickle.loads(pickle.dumps(fit)), frame[["x1", "x2", "x3"]]
    for name, target in [("m(x)", frame.d), ("g(x)", frame.y - fit.params["theta"] * frame.d)]:
        wanted = cross_val_predict(LinearRegression(), x, target, cv=PredefinedSplit(frame.fold))
        np.testing.assert_allclose(fit.predictions[name], wanted, atol=1e-10)
    assert (fit.predictions["fold"] == frame.fold + 1).all()
    assert np.sqrt((fit.influence["theta"] ** 2).sum()) / 600 == pytest.approx(fit.bse["theta"])


def test_changing_what_a_fit_returned_changes_no_fit(frame):
    fit = Model("least_squares").fit(frame, bind=BIND)
    params, first = fit.params, fit.params.iloc[0]
    params.iloc[0], params.index.name = 9.0, "mine"
    fit.to_dict()["parameters"].clear()
    assert (fit.params.iloc[0], fit.params.index.name, len(fit.parameters)) == (first, None, 3)


def test_a_notebook_shows_a_table_in_which_names_stay_text(frame):
    name = "<script>$a$ & $b$"
    fit = Model("least_squares").fit(frame.rename(columns={"x1": name}), bind={"x": [1, name]})
    for shown in (fit._repr_html_(), fit.summary()._repr_html_()):
        assert "<script>" not in shown
        assert "b[&lt;script&gt;$a$ &amp; $b$]</td>" in shown
        assert "<svg" not in shown
    assert repr(fit.summary()) == repr(fit) == str(fit)


def test_a_notebook_shows_a_derivation_as_mathematics():
    derivation = Model("bivariate_normal").derive()
    assert "<mfrac>" in derivation._repr_html_()
    latex = derivation._repr_latex_()
    assert latex.count("$$") == 2 * derivation.latex().count(r"$\displaystyle") > 0
    assert r"\rho" in latex
    assert derivation.information @ derivation.variance_bound == pytest.approx(np.eye(1))


def test_each_report_is_written(frame, tmp_path):
    model, path = Model("partially_linear"), tmp_path / "page.html"
    fit = {"data": frame, "learner": "linear"}
    study = {"n": 100, "replicates": 5, "learner": "linear"}
    for name, keywords in [("derive", {}), ("check", {}), ("fit", fit), ("study", study)]:
        result = getattr(model, name)(report=path, **keywords)
        assert "<svg" in result.to_html() == path.read_text()
        assert "<table" in result._repr_html_() or name == "derive"
