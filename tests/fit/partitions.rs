//! A table in parts gives the fit of the whole table.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use orthoscore::{Column, InferenceOptions, Interval, Partitions, Vcov};

use super::*;

type Table = Vec<(String, Column<'static>)>;

struct Cut {
    table: Table,
    parts: Vec<Range<usize>>,
    /// After so many passes, each part loses a row.
    sound_passes: AtomicUsize,
}

fn slice(column: &Column, rows: Range<usize>) -> Column<'static> {
    match column {
        Column::Numbers(values) => values[rows].to_vec().into(),
        Column::Text { codes, levels } => {
            Column::Text { codes: codes[rows].into(), levels: levels.clone() }
        }
    }
}

impl Partitions for Cut {
    fn count(&self) -> usize {
        self.parts.len()
    }

    fn ask(&self, columns: &[&str], questions: &[(usize, &[u8])]) -> Result<Vec<Vec<u8>>, Error> {
        let is_sound = self.sound_passes.try_update(Relaxed, Relaxed, |n| n.checked_sub(1)).is_ok();
        let answer = |&(part, question): &(usize, &[u8])| {
            let rows = self.parts[part].start + usize::from(!is_sound)..self.parts[part].end;
            if rows.is_empty() {
                return Ok(vec![]);
            }
            let wanted = self.table.iter().filter(|own| columns.contains(&&own.0[..]));
            let data = Data::from_columns(wanted.map(|own| (&own.0, slice(&own.1, rows.clone()))))?;
            orthoscore::answer(question, &data)
        };
        questions.iter().map(answer).collect()
    }
}

/// Uneven parts, of which one is empty and one has a single row.
fn in_parts(table: &Table, rows: usize, sound_passes: usize) -> Data<'static> {
    let cuts = [0, rows / 7, rows / 7, rows / 7 + 1, rows / 2, rows];
    let parts = cuts.windows(2).map(|ends| ends[0]..ends[1]).collect();
    let cut = Cut { table: table.clone(), parts, sound_passes: sound_passes.into() };
    Data::in_parts(table.iter().map(|own| own.0.clone()).collect(), cut).unwrap()
}

#[track_caller]
fn assert_same(model: &Model, table: &Table, rows: usize, options: &FitOptions) {
    let whole = model.fit(&Data::from_columns(table.clone()).unwrap(), options).unwrap();
    let parts = model.fit(&in_parts(table, rows, usize::MAX), options).unwrap();
    let names = |fit: &Fit| fit.parameters.iter().map(|own| own.name.clone()).collect::<Vec<_>>();
    assert_eq!((names(&parts), parts.n, parts.dropped), (names(&whole), whole.n, whole.dropped));
    let figures = |fit: &Fit| {
        let ends = fit.parameters.iter().flat_map(|line| line.ci.unwrap());
        let rest = fit.log_likelihood.into_iter().chain(fit.overidentification.map(|own| own.j));
        [estimates(fit), errors(fit), ends.chain(rest).collect()].concat()
    };
    assert_close(&figures(&parts), &figures(&whole), 1e-10);
}

#[test]
fn models_of_every_finite_kind() {
    let names = [
        "gamma",
        "huber",
        "instruments",
        "michaelis_menten",
        "mixture",
        "quartic",
        "random_intercept",
        "response_rate",
        "stacked_aipw",
        "student_regression",
        "weibull_survival",
    ];
    for (name, rows) in names.map(|name| (name, 21_000)).into_iter().chain([("logit", 300_000)]) {
        println!("{name}");
        let model = Model::load(name).unwrap();
        let sample = model.simulate(rows, &Default::default()).unwrap();
        let pairs = sample.names.iter().zip(&sample.columns);
        let table = pairs.map(|(name, values)| (name.clone(), values.clone().into())).collect();
        assert_same(&model, &table, rows, &FitOptions::default());
    }
}

const ROWS: usize = 21_000;

fn text(levels: &[&str], code: impl Fn(usize) -> usize) -> Column<'static> {
    let codes = (0..ROWS).map(|i| code(i) as u32).collect();
    Column::Text { codes, levels: levels.iter().map(|&level| level.into()).collect() }
}

/// Some levels occur in one part only, and the first part's answers could be numbers.
fn panel() -> Table {
    let [x, z, e] = [1, 2, 3].map(|seed| normals(seed, ROWS));
    let y = each(ROWS, |i| if i % 97 == 0 { f64::NAN } else { 1.0 + x[i] + z[i] + e[i] });
    let numbers = [
        ("y", y),
        ("d", each(ROWS, |i| x[i] + z[i])),
        ("firm", each(ROWS, |i| (i / 500) as f64)),
        ("year", each(ROWS, |i| (i * i % 31 + i / 4000) as f64)),
        ("w", each(ROWS, |i| (i % 4 + i / 8000) as f64)),
        ("x", x),
        ("z", z),
    ];
    let mut table: Table = numbers.map(|(name, values)| (name.into(), values.into())).into();
    table.push(("answer".into(), text(&["no", "yes", "maybe"], |i| i % (2 + i / 11_000))));
    table
}

#[test]
fn every_option_that_needs_only_sums() {
    let (table, plain) = (panel(), InferenceOptions::default);
    let by = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    let variants = [
        (Vcov::Hc1, InferenceOptions { cluster: by(&["firm"]), ..plain() }),
        (Vcov::Sandwich, InferenceOptions { cluster: by(&["firm", "year"]), ..plain() }),
        (Vcov::Sandwich, InferenceOptions { weights: Some("w".into()), ..plain() }),
        (Vcov::Hc1, InferenceOptions { frequency_weights: Some("w".into()), ..plain() }),
        (Vcov::NeweyWest, InferenceOptions { time: Some("year".into()), ..plain() }),
    ];
    for (vcov, inference) in variants {
        let on = |bindings| FitOptions { vcov, inference: inference.clone(), ..bound(bindings) };
        assert_same(&model("normal_regression"), &table, ROWS, &on("x=1,d,answer,factor(w)"));
        assert_same(&model("instruments"), &table, ROWS, &on("x=1,d z=1,x,z"));
    }
    let inference = InferenceOptions { interval: Interval::Profile, ..plain() };
    assert_same(
        &model("normal_regression"),
        &table,
        ROWS,
        &FitOptions { inference, ..bound("x=1") },
    );
}

#[test]
fn what_cannot_be_done_in_parts_says_why() {
    let (table, input) = (panel(), ErrorKind::Input);
    let fails = |name: &str, options: FitOptions, passes: usize, words: &str| {
        assert_fails(model(name).fit(&in_parts(&table, ROWS, passes), &options), input, words);
    };
    fails("partially_linear", bound(""), usize::MAX, "in partitions");
    fails("least_squares", FitOptions { vcov: Vcov::Hc3, ..bound("") }, usize::MAX, "hc3");
    fails("logit", bound(""), usize::MAX, "outside its support");
    fails("least_squares", bound("x=1,d"), 1, "changed");
}
