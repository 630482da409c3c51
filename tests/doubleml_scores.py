"""Compares generated scores with DoubleML's own, on the same folds. The argument is `orthoscore`."""

import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import doubleml
import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression

ARMS = """
observe wage, age, school
observe trained in {0, 1}
target gain
nuisance with_(age, school), without(age, school), p(age, school) in (0, 1)
E[trained*(wage - with_(age, school)) | age, school] = 0
E[(1 - trained)*(wage - without(age, school)) | age, school] = 0
trained ~ bernoulli(p(age, school))
E[with_(age, school) - without(age, school) - gain] = 0
"""
RENAMED = """
observe y, w[k], d
target slope
nuisance h(w)
E[d - slope*y - h(w) | y, w] = 0
"""


def generated(model):
    with tempfile.TemporaryDirectory() as folder:
        if "\n" in model:
            (Path(folder) / "model.score").write_text(model)
            model = str(Path(folder) / "model.score")
        solver = str(Path(folder) / "solver.py")
        subprocess.run(
            [sys.argv[1], "codegen", model, "--lang", "python", "-o", solver], check=True
        )
        return runpy.run_path(solver)


def main():
    random = np.random.default_rng(1)
    x = random.normal(size=(800, 3))
    d = random.binomial(1, 1 / (1 + np.exp(-x[:, 0]))).astype(float)
    y = d * (1 + x[:, 1]) + np.sin(x[:, 0]) + random.normal(size=800)
    data = doubleml.DoubleMLData.from_arrays(x, y, d)
    linear, logistic = LinearRegression(), LogisticRegression()
    plr, irm = doubleml.DoubleMLPLR, doubleml.DoubleMLIRM
    for model, kind, learners, builtin in [
        ("partially_linear", plr, [linear, linear], "partialling out"),
        ("partially_linear", plr, [linear, linear, linear], "IV-type"),
        ("partialling_out", plr, [linear, linear], "partialling out"),
        (RENAMED, plr, [linear, linear], "partialling out"),
        ("average_treatment_effect", irm, [linear, logistic], "ATE"),
        ("effect_on_treated", irm, [linear, logistic], "ATTE"),
        (ARMS, irm, [linear, logistic], "ATE"),
    ]:
        score = generated(model)["doubleml_plr_score" if kind is plr else "doubleml_irm_score"]
        theirs = kind(data, *learners, score=builtin).fit()
        ours = kind(data, *learners, score=score).set_sample_splitting(theirs.smpls).fit()
        found, wanted = [ours.coef, ours.se], [theirs.coef, theirs.se]
        np.testing.assert_allclose(found, wanted, rtol=1e-9, err_msg=model)
    for model in ["partially_linear_iv", "partially_linear_logistic", "average_derivative"]:
        assert not any(name.startswith("doubleml") for name in generated(model)), model


if __name__ == "__main__":
    main()
