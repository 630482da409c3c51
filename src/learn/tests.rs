//! Each learner against functions that are known.

use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::expr::Unary;
use crate::linalg::{Matrix, Vector};

const ROWS: usize = 2000;

fn normals(count: usize, seed: u64) -> Vec<Vec<f64>> {
    let mut rng = Rng::seed_from_u64(seed);
    let mut draw = || Unary::NormalQuantile.value(rng.random_range(1e-12..1.0));
    (0..count).map(|_| (0..ROWS).map(|_| draw()).collect()).collect()
}

fn by_row(value: impl Fn(usize) -> f64) -> Vec<f64> {
    (0..ROWS).map(value).collect()
}

fn space(columns: &[Vec<f64>]) -> Space {
    Space::new(columns.to_vec(), &Arc::new(Folds::deal(5, &[0; ROWS], None, 1)))
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    mean(a.iter().zip(b).map(|(a, b)| (a - b).powi(2)))
}

/// Squares about `truth` plus standard noise.
fn noisy(truth: &[f64]) -> Loss<'static> {
    let noise = &normals(1, 99)[0];
    Loss::squares(by_row(|i| truth[i] + noise[i]), vec![1.0; ROWS])
}

fn logistic(outcome: &[f64]) -> Loss<'_> {
    Loss::by_row(|at| {
        let chance = by_row(|i| Unary::Expit.value(at[i]));
        Terms {
            value: by_row(|i| Unary::Softplus.value(at[i]) - outcome[i] * at[i]),
            slope: by_row(|i| chance[i] - outcome[i]),
            curvature: by_row(|i| chance[i] * (1.0 - chance[i])),
        }
    })
}

#[test]
fn linear_is_weighted_least_squares_on_the_other_folds() {
    let x = normals(4, 1);
    let weight = by_row(|i| x[2][i].exp());
    let folds = Arc::new(Folds::deal(5, &[0; ROWS], None, 1));
    let loss = Loss::squares(x[3].clone(), weight.clone());
    let fit = Space::new(x[..2].to_vec(), &folds).learn(&loss, Learner::Linear, false);
    let rows = folds.training(2);
    let entry = |i: usize, j: usize| if j == 2 { 1.0 } else { x[j][i] };
    let design = Matrix::from_fn(rows.len(), 3, |k, j| entry(rows[k], j) * weight[rows[k]].sqrt());
    let target = Vector::from_fn(rows.len(), |k, _| x[3][rows[k]] * weight[rows[k]].sqrt());
    let b = design.svd(true, true).solve(&target, 0.0).unwrap();
    for &i in &folds.rows[2] {
        assert!((fit.held_out[i] - (0..3).map(|j| b[j] * entry(i, j)).sum::<f64>()).abs() < 1e-10);
    }
}

#[test]
fn the_race_is_about_as_good_as_its_best_learner() {
    let x = normals(6, 2);
    let smooth = by_row(|i| x[0][i].sin() + x[1][i].powi(2) / 2.0 + x[2][i] * x[3][i]);
    let stepped =
        by_row(|i| f64::from(x[0][i] > 0.3) + 2.0 * f64::from(x[1][i].min(x[2][i]) > 0.0));
    for (truth, best) in [(smooth, Learner::Lasso), (stepped, Learner::Boosting)] {
        let fit = |learner| space(&x).learn(&noisy(&truth), learner, false);
        let (alone, raced) = (distance(&fit(best).held_out, &truth), fit(Learner::Auto));
        assert!(alone < 0.04, "{best:?} {alone}");
        assert!(distance(&raced.held_out, &truth) < alone + 0.005);

        assert!(distance(&raced.predict(&x), &raced.held_out) < 1e-20);
    }
}

#[test]
fn products_are_found_among_many_columns() {
    let x = normals(60, 3);
    let truth = by_row(|i| x[57][i] + x[58][i] + x[57][i] * x[58][i]);
    let fit = space(&x).learn(&noisy(&truth), Learner::Lasso, false);
    assert!(distance(&fit.held_out, &truth) < 0.03);
}

#[test]
fn every_learner_takes_a_link() {
    let x = normals(4, 4);
    let truth = by_row(|i| x[0][i] - 0.5 * x[1][i] - 1.0);
    let chance = |at: &[f64]| by_row(|i| Unary::Expit.value(at[i]));
    let outcome =
        by_row(|i| f64::from(Unary::NormalCdf.value(x[3][i]) < Unary::Expit.value(truth[i])));
    for learner in [Learner::Linear, Learner::Lasso, Learner::Boosting, Learner::Auto] {
        let fit = space(&x[..3]).learn(&logistic(&outcome), learner, false);
        let allowed = if learner == Learner::Boosting { 0.006 } else { 0.002 };
        assert!(distance(&chance(&fit.held_out), &chance(&truth)) < allowed, "{learner:?}");
    }
}

/// For a standard normal, `E[h'(u)] = E[u h(u)]` and `E[h(u + c)] = E[exp(c u - c^2/2) h(u)]`.
#[test]
fn representers_match_their_closed_forms() {
    let u = normals(1, 5);
    let term = |shift: f64, scale: f64| Term {
        coefficient: vec![scale; ROWS],
        arguments: vec![by_row(|i| u[0][i] + shift)],
    };
    let slope = (vec![term(1e-4, 5e3), term(-1e-4, -5e3)], u[0].clone());
    let shift = (vec![term(0.4, 1.0)], by_row(|i| (0.4 * u[0][i] - 0.08).exp()));
    for (functional, truth) in [slope, shift] {
        let loss = Loss::representer(vec![1.0; ROWS], functional);
        assert!(distance(&space(&u).learn(&loss, Learner::Auto, true).held_out, &truth) < 0.03);
    }
}

#[test]
fn units_and_threads_change_nothing() {
    let x = normals(3, 6);
    let y = by_row(|i| f64::from(x[0][i] > 0.0) + x[1][i].abs() + x[2][i]);
    let fit = |threads: usize, unit: f64| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let loss = Loss::squares(by_row(|i| y[i] * unit), vec![unit; ROWS]);
        let columns = [by_row(|i| x[0][i] / unit), by_row(|i| x[1][i] * unit)];
        let found = pool.install(|| space(&columns).learn(&loss, Learner::Auto, false).held_out);
        by_row(|i| found[i] / unit)
    };
    assert_eq!(fit(1, 1.0), fit(3, 1.0));
    assert!(distance(&fit(1, 1.0), &fit(1, 1e40)) < 1e-8);
}

#[test]
fn folds_balance_strata_and_keep_groups_whole() {
    let strata: Vec<u64> = (0..100).map(|row| u64::from(row % 20 == 0)).collect();
    for rows in Folds::deal(5, &strata, None, 7).rows {
        assert_eq!((rows.len(), rows.iter().map(|&row| strata[row]).sum::<u64>()), (20, 1));
    }
    let groups: Vec<u32> = (0..100).map(|row| row % 13).collect();
    let folds = Folds::deal(5, &strata, Some(&groups), 7);
    assert!((13..100).all(|row| folds.of_row[row] == folds.of_row[row - 13]));
}
