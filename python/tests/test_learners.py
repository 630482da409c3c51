"""scikit-learn learners, against DoubleML with the same learners and folds."""

import threading

import doubleml
import numpy as np
import pytest
from orthoscore import InputError, Model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

FOREST = {"n_estimators": 8, "min_samples_leaf": 3, "random_state": 0}
LEARNERS = {
    "linear": (LinearRegression(), LogisticRegression()),
    "forest": (RandomForestRegressor(**FOREST), RandomForestClassifier(**FOREST)),
}
INSTRUMENTED = """
observe y, d, z, x[p]
target theta
nuisance l(x), r(x), m(x)
E[y - l(x) | x] = 0
E[d - r(x) | x] = 0
E[z - m(x) | x] = 0
E[(y - l(x) - theta*(d - r(x))) * (z - m(x))] = 0
"""


def peer(kind, frame, *learners, z=None, **options):
    data = doubleml.DoubleMLData(frame, "y", "d", ["x1", "x2", "x3"], z_cols=z)
    model = kind(data, *learners, draw_sample_splitting=False, **options)
    folds = [(np.flatnonzero(frame.fold != k), np.flatnonzero(frame.fold == k)) for k in range(5)]
    return model.set_sample_splitting(folds).fit()


def assert_same(fit, other):
    found = [fit.params.iloc[0], fit.bse.iloc[0], *fit.conf_int().iloc[0]]
    wanted = [other.coef[0], other.se[0], *other.confint().iloc[0]]
    np.testing.assert_allclose(found, wanted, rtol=1e-9)


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize(
    ("model", "outcome", "equation"),
    [
        ("partially_linear", "g", None),
        ("partially_linear", "g", "robinson"),
        ("partialling_out", "l", None),
    ],
)
def test_partially_linear_regression(frame, kind, model, outcome, equation):
    regressor, classifier = LEARNERS[kind]
    for learner, own in [
        (regressor, regressor),
        ({outcome: regressor, "m": classifier}, classifier),
    ]:
        fit = Model(model).fit(frame, learner=learner, fold_column="fold", equation=equation)
        assert_same(fit, peer(doubleml.DoubleMLPLR, frame, regressor, own))
    assert not hasattr(regressor, "n_features_in_")


@pytest.mark.filterwarnings("ignore:Propensity")
@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("equation", [None, "augmented"])
def test_average_treatment_effect(frame, kind, equation):
    regressor, classifier = LEARNERS[kind]
    fit = Model("average_treatment_effect").fit(
        frame, learner={"e": classifier, "*": regressor}, fold_column="fold", equation=equation
    )
    assert_same(fit, peer(doubleml.DoubleMLIRM, frame, regressor, classifier))
    used = {own["name"]: own["learners"][0][0] for own in fit.cross_fit["nuisances"]}
    assert used == {"mu(d, x)": type(regressor).__name__, "e(x)": type(classifier).__name__}


@pytest.mark.parametrize("kind", LEARNERS)
def test_instrumental_variable(frame, kind):
    regressor = LEARNERS[kind][0]
    fit = Model(INSTRUMENTED).fit(frame, learner=regressor, fold_column="fold")
    assert_same(fit, peer(doubleml.DoubleMLPLIV, frame, *[regressor] * 3, z="z"))


@pytest.mark.parametrize(
    "name",
    ["partially_linear_logistic", "partially_linear_iv", "missing_outcome", "effect_on_treated"],
)
def test_other_models_find_the_truth(name):
    model = Model(name)
    truth = model.study(300, replicates=2, learner="linear").truth[0]
    learner = make_pipeline(PolynomialFeatures(5), LinearRegression())
    fit = model.fit(model.simulate(4000), learner=learner)
    assert "Pipeline" in str(fit)
    assert abs(fit.params.iloc[0] - truth) < 3 * fit.bse.iloc[0]
    assert fit.bse.iloc[0] == pytest.approx(
        np.sqrt(model.derive().variance_bound[0, 0] / 4000), 0.3
    )


def test_sampling_weights_reach_the_learner(frame):
    options = {"fold_column": "fold", "weights": np.exp(frame.x3), "equation": "robinson"}
    learners = (LinearRegression(), "linear")
    own, builtin = (Model("partially_linear").fit(frame, learner=k, **options) for k in learners)
    np.testing.assert_allclose([own.params, own.bse], [builtin.params, builtin.bse], rtol=1e-9)


def test_a_study_takes_a_learner():
    options = {"n": 200, "replicates": 4, "equation": "residual_on_residual"}
    own = Model("partialling_out").study(learner=LinearRegression(), **options).to_pandas()
    builtin = Model("partialling_out").study(learner="linear", **options).to_pandas()
    assert own.bias[0] == pytest.approx(builtin.bias[0], 1e-8)


class Scripted(RegressorMixin, BaseEstimator):
    def __init__(self, on_fit=len, on_predict=lambda x: x[:, 0]):
        self.on_fit, self.on_predict = on_fit, on_predict

    def fit(self, x, y):
        self.on_fit(x)
        return self

    def predict(self, x):
        return self.on_predict(x)


def test_a_learner_runs_on_the_calling_thread_once_for_each_fold_and_function(frame):
    calls = []
    learner = Scripted(on_fit=lambda x: calls.append((threading.get_ident(), x.shape)))
    Model("partially_linear").fit(frame, learner=learner, fold_column="fold")
    assert calls == [(threading.get_ident(), (480, 3))] * 10


@pytest.mark.parametrize("step", ["on_fit", "on_predict"])
def test_a_learners_exception_is_the_callers(frame, step):
    with pytest.raises(ZeroDivisionError) as caught:
        Model("partially_linear").fit(frame, learner=Scripted(**{step: lambda x: 1 / 0}))
    assert "`Scripted` was learning" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("model", "learner", "kind", "cause"),
    [
        ("partially_linear", Scripted(on_predict=lambda x: x), InputError, "one finite number"),
        ("partially_linear", Scripted(on_predict=lambda x: x[:, 0] * np.nan), InputError, "finite"),
        ("partially_linear", {"gg": LinearRegression()}, InputError, "no function `gg`"),
        ("partially_linear", {"m": RidgeClassifier()}, InputError, "predict_proba"),
        ("partially_linear", LogisticRegression(), ValueError, "continuous"),
        ("partially_linear", LinearRegression, TypeError, "an instance"),
        ("partially_linear", 3, TypeError, "`fit` method"),
        ("least_squares", KNeighborsRegressor(), InputError, "nothing to learn"),
    ],
)
def test_an_unfit_learner_is_refused(frame, model, learner, kind, cause):
    with pytest.raises(kind, match=cause):
        Model(model).fit(frame, learner=learner)
