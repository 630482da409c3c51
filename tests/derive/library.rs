//! Every built-in model is a test.

use std::process::Command;

use orthoscore::{DeriveOptions, Model, Verdict, builtin_models};

use super::{check, derive, only, pasted};

#[test]
fn each_has_its_derivation_and_verdicts() {
    assert!(builtin_models().len() >= 15);
    for builtin in builtin_models() {
        let model = Model::load(builtin.name).unwrap();
        let (derivation, verdicts) =
            (derive(&model, &Default::default()), check(&model, &Default::default()));
        let text = derivation.to_string();
        // A formula is shown only when it agrees with the numeric route.
        assert!(!text.contains("No rule"), "{text}");
        assert!(derivation.digits >= 6, "{text}");
        let efficient = verdicts.equations.last().unwrap();
        assert_eq!(efficient.verdict, Verdict::Orthogonal, "{}: {verdicts}", builtin.name);
        assert!(
            efficient.efficiency.iter().flatten().all(|share| (share - 1.0).abs() < 1e-5),
            "{verdicts}"
        );
        // The last digits of the error depend on the width of the processor's vectors.
        let steady = text.split("  Computed by").next().unwrap();
        insta::assert_snapshot!(builtin.name, format!("{steady}\n{verdicts}"));
    }
}

#[test]
fn each_formula_pastes_back_as_an_efficient_equation() {
    let mut count = 0;
    for builtin in builtin_models() {
        let derivation = derive(&Model::load(builtin.name).unwrap(), &Default::default());
        // A comment stands where the language cannot define a name.
        let is_defined = derivation.declarations.iter().all(|line| !line.starts_with('#'));
        let Some(text) = pasted(builtin.source, &derivation).filter(|_| is_defined) else {
            continue;
        };
        let model = Model::parse(&text).unwrap_or_else(|error| panic!("{}", error.render(false)));
        let verdicts = check(&model, &only("pasted"));
        let equation = &verdicts.equations[0];
        assert_eq!(equation.verdict, Verdict::Orthogonal, "{text}\n{verdicts}");
        assert!(
            equation.efficiency.iter().flatten().all(|share| (share - 1.0).abs() < 1e-5),
            "{text}\n{verdicts}"
        );
        count += 1;
    }
    assert!(count >= 30, "{count}");
}

#[test]
fn each_equation_that_is_not_orthogonal_can_be_repaired() {
    let mut count = 0;
    for builtin in builtin_models().iter().filter(|builtin| builtin.source.contains("\nequation "))
    {
        let model = Model::load(builtin.name).unwrap();
        for equation in check(&model, &Default::default())
            .equations
            .into_iter()
            .filter(|e| e.verdict == Verdict::NotOrthogonal)
        {
            let repair = derive(
                &model,
                &DeriveOptions { equation: Some(equation.name), ..Default::default() },
            );
            let text = pasted(builtin.source, &repair).unwrap();
            let verdicts = check(&Model::parse(&text).unwrap(), &only("pasted"));
            assert!(verdicts.passed(), "{text}\n{verdicts}");
            count += 1;
        }
    }
    assert!(count >= 8, "{count}");
}

#[test]
#[ignore = "needs pdflatex"]
fn each_derivation_compiles_as_latex() {
    let hostile = "# \\bad & $\nobserve années_1\ntarget θ_x = 1\nnuisance 名 = 2 in (0, inf)\nannées_1 ~ normal(θ_x, 名)\nequation a_b = années_1 - θ_x";
    let models = builtin_models().iter().map(|builtin| (Model::load(builtin.name).unwrap(), None));
    let repairs = [
        (Model::parse(hostile).unwrap(), Some("a_b")),
        (Model::load("missing_outcome").unwrap(), Some("imputed")),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (model, equation) in models.chain(repairs).chain([(Model::parse(hostile).unwrap(), None)]) {
        let options = DeriveOptions { equation: equation.map(String::from), ..Default::default() };
        std::fs::write(folder.path().join("page.tex"), derive(&model, &options).latex()).unwrap();
        let arguments = ["-interaction=nonstopmode", "-halt-on-error", "-draftmode", "page.tex"];
        let output =
            Command::new("pdflatex").args(arguments).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{model:?}: {}", String::from_utf8_lossy(&output.stdout));
    }
}
