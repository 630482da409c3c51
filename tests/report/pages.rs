//! Whole pages: of every built-in model, of fits and of studies.

use orthoscore::{
    CrossFitOptions, Data, DeriveOptions, FitOptions, LawOptions, Learner, StudyOptions,
};

use super::{Page, derived, model, numbers};

#[test]
fn every_built_in_model_has_its_formulas_and_pictures() {
    for builtin in orthoscore::builtin_models() {
        let page = derived(builtin.name, DeriveOptions::default());
        assert_eq!(page.texts("pre")[0], builtin.source.trim_end());
        assert!(!page.0.contains(r#"<div class="formula"><code>"#), "{}", builtin.name);
        let has = |start: &str, end: &str| {
            page.panels().iter().any(|own| own.title.starts_with(start) && own.title.ends_with(end))
        };
        assert!(has("For ", ""), "{}", builtin.name);
        assert_eq!(
            has("", " is wrong"),
            builtin.source.contains("\nnuisance "),
            "{}",
            builtin.name
        );
    }
}

fn linear() -> FitOptions {
    let cross_fit = CrossFitOptions { learner: Learner::Linear, ..CrossFitOptions::default() };
    FitOptions { cross_fit, ..FitOptions::default() }
}

#[test]
fn a_fit_draws_its_interval_and_what_it_learned_within_a_bounded_size() {
    let model = model("average_treatment_effect");
    let rows = model.simulate(200_000, &LawOptions::default()).unwrap();
    let fit = model.fit(&rows.data().unwrap(), &linear()).unwrap();
    let page = Page::from(fit.report(&model));
    assert!(page.0.len() < 100_000, "{}", page.0.len());

    let (line, panel) = (&fit.parameters[0], page.panel("Targets"));
    let interval = panel.paths(|node| node.attribute("stroke-width") == Some("2.6")).swap_remove(0);
    let drawn = [panel.dots()[0][0].0, interval[0].0, interval[1].0];
    let wanted = [line.estimate, line.ci.unwrap()[0], line.ci.unwrap()[1]];
    assert!(drawn.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-3), "{drawn:?}");

    let dots = page.panel("e(x)").dots().concat();
    assert_eq!(dots.len(), 400);
    assert!(dots.iter().all(|(x, e)| (e - 1.0 / (1.0 + (-0.3 - x).exp())).abs() < 0.01));
    assert_eq!(page.panel("mu(d, x)").dots().len(), 2);

    // The bars above the line hold the treated rows.
    let overlap = page.panel("Overlap of e(x)");
    let tree = roxmltree::Document::parse(&overlap.source).unwrap();
    let bars = tree.descendants().filter(|node| node.attribute("fill-opacity") == Some("0.75"));
    let area = |node| numbers(node).chunks(5).map(|bar| bar[1] - bar[2]).sum::<f64>();
    let areas: Vec<f64> = bars.map(area).collect();
    let treated = &rows.columns[rows.names.iter().position(|name| name == "d").unwrap()];
    let share = treated.iter().sum::<f64>() / 200_000.0;
    assert!((areas[1] / (areas[1] - areas[0]) - share).abs() < 0.002, "{areas:?}");
}

#[test]
fn a_set_in_two_unbounded_pieces_is_drawn_with_its_gap() {
    let wave = |rate: f64| (0..60).map(move |k| (f64::from(k * k) * rate + 1.0).sin());
    let z: Vec<f64> = wave(0.37).collect();
    let d: Vec<f64> = wave(1.91).zip(&z).map(|(noise, z)| noise + 0.05 * z).collect();
    let y: Vec<f64> = d.iter().zip(&z).map(|(d, z)| d + z).collect();
    let data = Data::from_columns([("y", y.into()), ("d", d.into()), ("z", z.into())]).unwrap();
    let model = model("observe y, d, z; target b; E[z*(y - b*d)] = 0");
    let mut options = FitOptions::default();
    options.inference.interval = orthoscore::Interval::Score;
    let fit = model.fit(&data, &options).unwrap();
    let (set, page) = (fit.parameters[0].set.clone().unwrap(), Page::from(fit.report(&model)));
    let panel = page.panel("Targets");
    let drawn = panel.paths(|node| node.attribute("stroke-width") == Some("2.6"));
    let pixel = panel.axis("x")(1.0) - panel.axis("x")(0.0);
    assert!((drawn[0][1].0 - set[0][1]).abs() < pixel && (drawn[1][0].0 - set[1][0]).abs() < pixel);
    assert!(page.texts("figcaption")[0].contains("no end"));
}

#[test]
fn two_hundred_coefficients_are_all_drawn() {
    let columns = (0..=200_u32).map(|j| {
        let name = if j == 0 { "y".into() } else { format!("x{j}") };
        let value =
            |i: u32| (f64::from((i + 1) * (j + 3)).powi(2) * 0.37).sin() * f64::from(1 + j * j);
        (name, (0..600).map(value).collect::<Vec<f64>>().into())
    });
    let (model, data) = (model("least_squares"), Data::from_columns(columns).unwrap());
    let page = Page::from(model.fit(&data, &FitOptions::default()).unwrap().report(&model));
    assert_eq!(page.panels().iter().map(|panel| panel.dots().len()).sum::<usize>(), 200);
    assert!(page.0.len() < 300_000);
}

#[test]
fn a_study_draws_each_sampling_distribution_against_the_bound() {
    let model = model("bivariate_normal");
    let options = StudyOptions {
        rows: 100,
        replicates: 400,
        nuisance_error: vec![0.5],
        ..Default::default()
    };
    let study = model.study(&options).unwrap();
    let page = Page::from(study.report(&model));
    for (name, centre) in [("naive", 0.25), ("sample_mean", 0.0)] {
        let panel = page.panel(&format!("{name}, nuisance error 0.5"));
        let (tree, x) = (roxmltree::Document::parse(&panel.source).unwrap(), panel.axis("x"));
        let bars =
            numbers(tree.descendants().find(|node| node.has_attribute("fill-opacity")).unwrap());
        let bars: Vec<_> =
            bars.chunks(5).map(|bar| (x(bar[0].midpoint(bar[3])), bar[1] - bar[2])).collect();
        let total: f64 = bars.iter().map(|bar| bar.1).sum();
        let mean = bars.iter().map(|bar| bar.0 * bar.1).sum::<f64>() / total;
        assert!((mean - centre).abs() < 0.02, "{name}: {mean}");

        // The curve has the bound's spread of 0.1, and the same area as the bars.
        let curve = panel.line("bound");
        let (foot, peak) = (curve[0].1, curve[curve.len() / 2]);
        let width = bars[bars.len() / 2 + 1].0 - bars[bars.len() / 2].0;
        let area = (foot - peak.1) * 0.1 * std::f64::consts::TAU.sqrt();
        assert!(peak.0.abs() < 1e-3 && (area / (total * width) - 1.0).abs() < 0.03, "{area}");
    }
    let bias = study.estimators[3].targets[0].bias.unwrap().value;
    assert!((page.panel("Bias").line("naive")[1].1 - bias).abs() < 1e-3);
}
