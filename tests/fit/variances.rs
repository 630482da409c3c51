//! Clusters, weights, time and leverage, against R and against what must not change.

use orthoscore::{CrossFitOptions, InferenceOptions, Learner, Vcov};

use super::*;

const ROWS: usize = 240;

fn with(inference: InferenceOptions) -> FitOptions {
    FitOptions { inference, ..FitOptions::default() }
}

fn clustered(columns: &[&str]) -> FitOptions {
    let cluster = columns.iter().map(|&name| name.into()).collect();
    with(InferenceOptions { cluster, ..Default::default() })
}

fn frequencies() -> FitOptions {
    with(InferenceOptions { frequency_weights: Some("w".into()), ..Default::default() })
}

/// Columns that suit every model of `kinds`.
fn table() -> Vec<(&'static str, Vec<f64>)> {
    let [x, z, v, e] = [1, 2, 3, 4].map(|seed| normals(seed, ROWS));
    let d = each(ROWS, |i| z[i] + 0.5 * x[i] + v[i]);
    let y = each(ROWS, |i| d[i] + x[i] + e[i] * (1.0 + 0.3 * x[i].abs()) + 0.5 * v[i]);
    let time = each(ROWS, |i| (e[i] - 0.5 * x[i]).exp());
    let (event, id) = (each(ROWS, |i| f64::from(v[i] < 0.7)), each(ROWS, |i| i as f64));
    let (w, fold) = (each(ROWS, |i| (1 + i % 3) as f64), each(ROWS, |i| (i % 4) as f64));
    let names = ["x", "z", "d", "y", "time", "event", "id", "w", "fold"];
    names.into_iter().zip([x, z, d, y, time, event, id, w, fold]).collect()
}

/// A model of each kind, with its options.
fn kinds(options: &FitOptions) -> Vec<(&'static str, FitOptions)> {
    let on = |bindings: &str| FitOptions { bind: bound(bindings).bind, ..options.clone() };
    let cross_fit = CrossFitOptions {
        learner: Learner::Linear,
        fold_column: Some("fold".into()),
        ..Default::default()
    };
    let stacked = "observe y; target v; nuisance m; E[y - m] = 0; E[(y - m)^2 - v] = 0; equation e = (y - m)^2 - v";
    let ties = orthoscore::Ties::Breslow;
    vec![
        ("normal_regression", on("x=1,d,x")),
        ("least_squares", on("x=1,d,x")),
        ("instruments", on("x=1,d,x z=1,z,x,z^2,z*x")),
        ("normal_regression", FitOptions { given: "sigma=1.5".into(), ..on("x=1,d") }),
        (stacked, FitOptions { equation: Some("e".into()), ..on("") }),
        ("cox", FitOptions { ties, ..on("x=x,d") }),
        ("partialling_out", FitOptions { cross_fit, ..on("") }),
    ]
}

fn fit_copies(text: &str, copies: impl Fn(usize) -> usize, options: &FitOptions) -> Fit {
    let repeat = |values: &Vec<f64>| -> Vec<f64> {
        (0..ROWS).flat_map(|i| std::iter::repeat_n(values[i], copies(i))).collect()
    };
    let table: Vec<_> = table().iter().map(|(name, values)| (*name, repeat(values))).collect();
    fit(text, &borrowed(&table), options)
}

fn borrowed<'a>(table: &'a [(&'a str, Vec<f64>)]) -> Vec<(&'a str, &'a [f64])> {
    table.iter().map(|(name, values)| (*name, &values[..])).collect()
}

fn figures(fit: &Fit, factor: f64) -> Vec<f64> {
    let errors = errors(fit).into_iter().map(|error| error * factor);
    errors.chain(estimates(fit)).chain(fit.overidentification.map(|test| test.j)).collect()
}

#[test]
fn variances_match_r() {
    for case in serde_json::from_str::<Vec<Value>>(include_str!("variances.json")).unwrap() {
        let command = case["command"].as_str().unwrap();
        let fit = json(&["fit"].into_iter().chain(command.split(' ')).collect::<Vec<_>>());
        for (own, theirs) in [("estimate", "estimates"), ("std_error", "std_errors")] {
            let lines = fit["parameters"].as_array().unwrap().iter();
            let found: Vec<f64> = lines.filter_map(|line| line[own].as_f64()).collect();
            let wanted: Vec<f64> = serde_json::from_value(case[theirs].clone()).unwrap();
            println!("{command}");
            assert_close(&found, &wanted, 1e-7);
        }
    }
}

#[test]
fn four_copies_in_one_cluster_give_the_original_errors() {
    let factor = (ROWS as f64 / (ROWS - 1) as f64).sqrt();
    for ((text, plain), (_, copied)) in
        kinds(&clustered(&[])).iter().zip(kinds(&clustered(&["id"])))
    {
        let (once, often) = (fit_copies(text, |_| 1, plain), fit_copies(text, |_| 4, &copied));
        assert_close(&figures(&often, 1.0), &figures(&once, factor), 1e-6);
        assert_eq!(often.df, Some(ROWS - 1));
    }
}

#[test]
fn a_frequency_is_so_many_copies() {
    for ((text, plain), (_, counted)) in kinds(&clustered(&[])).iter().zip(kinds(&frequencies())) {
        let copied = fit_copies(text, |i| 1 + i % 3, plain);
        let counted = fit_copies(text, |_| 1, &counted);
        assert_close(&figures(&counted, 1.0), &figures(&copied, 1.0), 1e-6);
        assert_eq!((counted.n, counted.dropped), (ROWS, 0));
    }
}

#[test]
fn a_whole_sampling_weight_is_a_cluster_of_copies() {
    let weighted = with(InferenceOptions { weights: Some("w".into()), ..Default::default() });
    let factor = (ROWS as f64 / (ROWS - 1) as f64).sqrt();
    for ((text, weighted), (_, copied)) in kinds(&weighted).iter().zip(kinds(&clustered(&["id"]))) {
        let (weighted, copied) =
            (fit_copies(text, |_| 1, weighted), fit_copies(text, |i| 1 + i % 3, &copied));
        // Spare moments are combined by their variance, which the weights change.
        if weighted.overidentification.is_none() {
            assert_close(&figures(&copied, 1.0), &figures(&weighted, factor), 1e-6);
        }
    }
}

#[test]
fn influence_values_give_the_standard_error() {
    for (text, options) in kinds(&FitOptions { by_row: true, ..FitOptions::default() }) {
        let found = fit_copies(text, |_| 1, &options);
        let (name, values) = &found.by_row[0];
        assert_eq!(*name, format!("influence:{}", found.parameters[0].name));
        assert_close(&errors(&found), &[error_of_mean(values)], 1e-6);
    }
}

#[test]
fn hc3_of_stacked_means_is_the_exact_jackknife() {
    let (table, options) = (table(), FitOptions { vcov: Vcov::Hc3, ..FitOptions::default() });
    let text = "observe y, d, z; target a; target b; E[z*(y - a - b*d)] = 0; E[y - a - b*d] = 0";
    let whole = fit(text, &borrowed(&table), &options);
    let change = |row: usize| {
        let without = fit_copies(text, |i| usize::from(i != row), &FitOptions::default());
        (without.parameters[1].estimate - whole.parameters[1].estimate).powi(2)
    };
    assert_close(&errors(&whole)[1..], &[(0..ROWS).map(change).sum::<f64>().sqrt()], 1e-8);
}

#[test]
fn folds_keep_clusters_whole() {
    let mut table = table();
    table.push(("school", each(ROWS, |i| (i * 7 % 24) as f64)));
    table.push(("town", each(ROWS, |i| (i * 7 % 24 / 2) as f64)));
    let options = FitOptions { by_row: true, ..clustered(&["school", "town"]) };
    let found = fit("partially_linear", &borrowed(&table), &options);
    let folds = &found.by_row.iter().find(|column| column.0 == "fold").unwrap().1;
    let town = &table[table.len() - 1].1;
    assert!((0..ROWS).all(|i| (0..i).all(|j| town[i] != town[j] || folds[i] == folds[j])));
    assert!(folds.contains(&5.0));

    let crossed = attempt("partially_linear", &borrowed(&table), &clustered(&["w", "fold"]));
    assert_fails(crossed, ErrorKind::Input, "cross");
    let (text, options) = kinds(&clustered(&["w"])).pop().unwrap();
    assert_fails(attempt(text, &borrowed(&table), &options), ErrorKind::Input, "split a cluster");
}

#[test]
fn rows_without_a_weight_or_a_cluster_are_dropped_but_keep_their_place_in_time() {
    let mean = "observe y; target m; E[y - m] = 0";
    let (y, w) = ([1.0, 5.0, 2.0, 9.0, 4.0, 3.0], [1.0, 0.0, 1.0, f64::NAN, 1.0, 1.0]);
    let inference =
        InferenceOptions { weights: Some("w".into()), lags: Some(1), ..Default::default() };
    let options = FitOptions { vcov: Vcov::NeweyWest, ..with(inference) };
    let found = fit(mean, &[("y", &y), ("w", &w)], &options);
    // Of the errors -1.5, -0.5, 1.5 and 0.5, only the last two are neighbours.
    assert_close(&figures(&found, 1.0), &[(5.0_f64 + 0.75).sqrt() / 4.0, 2.5], 1e-12);
    assert_eq!((found.n, found.dropped), (4, 2));
    assert_eq!(fit(mean, &[("y", &y), ("w", &w)], &clustered(&["w"])).dropped, 1);
}

#[test]
fn a_variance_that_clusters_cannot_give_is_left_out() {
    let options = FitOptions { bind: bound("x=1,factor(w)").bind, ..clustered(&["w"]) };
    let found = fit_copies("least_squares", |_| 1, &options);
    assert!(found.parameters.iter().all(|line| line.std_error.is_none() && line.ci.is_none()));
    assert!(found.notes[0].contains("no standard error"));
}

#[test]
fn what_cannot_be_done_says_why() {
    let (table, input) = (table(), ErrorKind::Input);
    let fails = |text: &str, bindings: &str, options: FitOptions, kind: ErrorKind, words: &str| {
        let options = FitOptions { bind: bound(bindings).bind, ..options };
        assert_fails(attempt(text, &borrowed(&table), &options), kind, words);
    };
    let of = |vcov: Vcov, options: FitOptions| FitOptions { vcov, ..options };
    let lagged = |lags| with(InferenceOptions { lags: Some(lags), ..Default::default() });
    let weighted = with(InferenceOptions { weights: Some("y".into()), ..Default::default() });
    let counted = InferenceOptions { frequency_weights: Some("time".into()), ..Default::default() };
    fails("least_squares", "", weighted, input, "negative");
    fails("least_squares", "", with(counted), input, "whole number");
    fails("least_squares", "", clustered(&["w", "id", "fold"]), input, "one or two");
    fails("least_squares", "", of(Vcov::Model, clustered(&["w"])), input, "independent");
    fails("least_squares", "", lagged(2), input, "--vcov newey-west");
    fails("least_squares", "", of(Vcov::NeweyWest, lagged(usize::MAX)), input, "too few");
    fails("cox", "", of(Vcov::Hc3, clustered(&[])), input, "hc1");
    fails("least_squares", "x=1,id==3", of(Vcov::Hc3, clustered(&[])), ErrorKind::Refusal, "row 4");
}
