//! The curves that come from a law, against closed forms.

use orthoscore::DeriveOptions;

use super::{Panel, checked, derived};

/// The slope at zero, with the cubic term taken out.
fn slope(panel: &Panel, name: &str) -> f64 {
    let line = panel.line(name);
    let (middle, step) = (line.len() / 2, line.len() / 8);
    assert!(line[middle].0.abs() < 1e-2 * line[0].0.abs());
    let chord = |k: usize| {
        let (low, high) = (line[middle - k], line[middle + k]);
        (high.1 - low.1) / (high.0 - low.0)
    };
    (4.0 * chord(step) - chord(2 * step)) / 3.0
}

#[track_caller]
fn assert_near(found: f64, wanted: f64) {
    assert!((found / wanted - 1.0).abs() < 0.025, "{found} is not {wanted}");
}

#[test]
fn a_naive_equation_slopes_and_an_orthogonal_one_is_flat() {
    let panel = checked("bivariate_normal").panel("eta is wrong");
    panel.assert_line("naive", |error| 0.5 * error);
    panel.assert_line("sample_mean", |_| 0.0);
    panel.assert_line("efficient score", |_| 0.0);
}

#[test]
fn the_bias_is_that_of_the_root_itself() {
    let page = checked(
        "observe y, z; target theta = 3; nuisance eta = 2; y ~ normal(theta*eta, 1); z ~ normal(eta, 0.5)
        equation ratio = y - theta*eta
        equation jumpy = (y > theta*eta) - 0.5
        equation biased = y - theta*eta - 0.4
        equation idle = z - eta",
    );
    let panel = page.panel("eta is wrong");
    panel.assert_line("ratio", |error| 6.0 / (2.0 + error) - 3.0);
    panel.assert_line("jumpy", |error| 6.0 / (2.0 + error) - 3.0);
    panel.assert_line("biased", |error| 5.6 / (2.0 + error) - 3.0);
    assert!(page.texts("p").contains(&"There is no curve for idle.".into()));
}

#[test]
fn an_equation_with_no_expectation_has_no_curve() {
    let page =
        checked("observe y; target a = 0; nuisance s = 1; y ~ cauchy(a, s); equation mean = y - a");
    assert!(page.texts("p").contains(&"There is no curve for mean.".into()));
}

#[test]
fn a_wrong_hazard_biases_the_raw_score_by_its_ratio() {
    let panel = checked(
        "observe time in (0, inf), event in {0, 1}, x; target b = 0.5; nuisance rate = 2 in (0, inf)
        hazard(time, event | x) = rate*exp(b*x)
        truth {; x ~ bernoulli(0.5); censoring ~ uniform(0, 2); }",
    )
    .panel("rate is wrong");
    panel.assert_line("raw score", |error| (2.0 / (2.0 + error)).ln());
}

#[test]
fn errors_multiply_in_an_orthogonal_equation() {
    let page = checked(
        "observe y, z; target c; nuisance a, b; E[y - a] = 0; E[z - b] = 0; E[(y - a)*(z - b) - c] = 0
        equation centred = (y - a)*(z - b) - c
        equation raw = y*z - a*b - c
        truth {; y ~ normal(1, 1); z ~ normal(y - 2, 1); }",
    );
    let reach = |title: &str| page.panel(title).line("raw").pop().unwrap().0;
    let (a, b) = (reach("a is wrong"), reach("b is wrong"));
    page.panel("a is wrong").assert_line("centred", |_| 0.0);
    page.panel("a is wrong").assert_line("raw", |error| error);
    page.panel("b is wrong").assert_line("raw", |error| -error);
    let together = page.panel("All wrong at once");
    together.assert_line("centred", |share| a * b * share * share);
    // The two slopes are made to add.
    together.assert_line("raw", |share| (a + b) * share + a * b * share * share);
}

#[test]
fn a_second_order_score_does_not_bend() {
    let panel = derived("neyman_scott", DeriveOptions::default()).panel("mu is wrong");
    panel.assert_line("efficient score", |error| error * error);
    let options = DeriveOptions { second_order: true, ..DeriveOptions::default() };
    derived("neyman_scott", options).panel("mu is wrong").assert_line("second order", |_| 0.0);
}

#[test]
fn a_function_is_wrong_in_its_worst_direction() {
    // That direction is m(x) = x^2, whose mean square is 1/5; d has a variance of 0.64 about it.
    let panel = checked("partially_linear").panel("g is wrong");
    panel.assert_line("naive", |size| size * 0.2_f64.sqrt() / 0.84);
    panel.assert_line("robinson", |_| 0.0);
    panel.assert_line("efficient score", |_| 0.0);
}

#[test]
fn the_treatment_effect_has_the_slopes_of_its_representers() {
    let page = checked("average_treatment_effect");
    let norm = |square: &dyn Fn(f64, f64) -> f64| {
        let xs = (0..1000).map(|k| (f64::from(k) + 0.5) / 500.0 - 1.0);
        (xs.map(|x| square(x, 1.0 / (1.0 + (-0.3 - x).exp()))).sum::<f64>() / 1000.0).sqrt()
    };
    let (outcome, chance) = (page.panel("mu is wrong"), page.panel("e is wrong"));
    assert_near(slope(&outcome, "plug_in"), norm(&|_, e| 1.0 / e + 1.0 / (1.0 - e)));
    let of_chance = norm(&|x, e| ((1.0 + 2.0 * x) / e + x / (1.0 - e)).powi(2));
    assert_near(slope(&chance, "weighting"), of_chance);
    outcome.assert_line("augmented", |_| 0.0);
    chance.assert_line("augmented", |_| 0.0);
}

#[test]
fn a_density_can_be_wrong() {
    // A logistic density at its own variable has mean 1/6 and mean square 1/30.
    let panel = checked(
        "observe y; target theta; nuisance f: symmetric density; logdensity(y) = log(f(y - theta))
        equation peak = y - theta + 10*(f(y - theta) - 1/6)
        truth {; theta = 1; f = logistic(0, 1); }",
    )
    .panel("f is wrong");
    assert_near(slope(&panel, "peak"), 10.0 * (1.0 / 30.0 - 1.0 / 36.0_f64).sqrt());
    panel.assert_line("efficient score", |_| 0.0);
}

/// The value at which a caption says that `name` is held.
fn held(page: &super::Page, name: &str) -> f64 {
    let code = page.texts("code");
    code.iter().find_map(|own| own.strip_prefix(&format!("{name} = "))?.parse().ok()).unwrap()
}

#[test]
fn scores_are_drawn_along_the_outcome_over_its_conditional_density() {
    let page = derived("bivariate_normal", DeriveOptions::default());
    let (panel, x) = (page.panel("For theta"), held(&page, "x"));
    panel.assert_line("raw score", |y| (x - 0.5 * y) / 0.75);
    panel.assert_line("efficient score", |_| x);
    let outline = panel.paths(|node| node.attribute("d").unwrap().ends_with('Z')).swap_remove(0);
    let (foot, top) = (outline[0].1, outline.iter().map(|own| own.1).fold(f64::MIN, f64::max));
    let density = |y: f64| foot + (top - foot) * (-(y - 0.5 * x).powi(2) / 1.5).exp();
    panel.assert_on(&outline[1..outline.len() - 1], density);
}

#[test]
fn scores_from_a_submodel_and_of_counts_are_right() {
    let page = derived("partially_linear", DeriveOptions::default());
    let (x, d) = (held(&page, "x[1]"), held(&page, "d"));
    let residual = |y: f64| (y - 0.5 * d - (3.0 * x).sin()) / 2.25;
    page.panel("For theta").assert_line("raw score", |y| d * residual(y));
    page.panel("For theta").assert_line("efficient score", |y| (d - x * x) * residual(y));

    let counts = "observe y; target rate = 4; y ~ poisson(rate)";
    let panel = derived(counts, DeriveOptions::default()).panel("For rate");
    panel.assert_on(&panel.dots()[0], |y| y / 4.0 - 1.0);
    assert!(panel.dots()[0].iter().all(|dot| (dot.0 - dot.0.round()).abs() < 0.01));
}

/// `INSTA_UPDATE=always` rewrites the file, as it does the snapshots.
#[test]
fn the_picture_in_the_docs_is_what_check_draws() {
    let panels = checked("average_treatment_effect").panels();
    let placed = |(k, panel): (usize, &Panel)| {
        format!("<g transform=\"translate({} 14)\">\n{}\n</g>\n", 12 + 400 * k, panel.source)
    };
    let picture = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {0} 290\" width=\"{0}\" height=\"290\">\n\
         <rect width=\"{0}\" height=\"290\" rx=\"10\" fill=\"#fff\"/>\n{1}</svg>\n",
        20 + 400 * panels.len(),
        panels.iter().enumerate().map(placed).collect::<String>()
    );
    if std::env::var("INSTA_UPDATE").is_ok_and(|value| value == "always") {
        std::fs::write("docs/bias.svg", &picture).unwrap();
    }
    assert!(std::fs::read_to_string("docs/bias.svg").unwrap() == picture, "docs/bias.svg is stale");
}
