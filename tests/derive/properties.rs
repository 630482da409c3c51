//! What must hold for any model, on seeded random ones.

use orthoscore::{DeriveOptions, Verdict};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{check, derive, model};

/// Laws of `y` with a target `a` and a positive nuisance `B`, and a point in every support.
const LAWS: [&str; 9] = [
    "y ~ normal(a + C*B, sqrt(B + a^2))",
    "y ~ student_t(2 + 3*C, a*B, B)",
    "y ~ gamma(a + C, B + C*a)",
    "y ~ weibull(a, B^C)",
    "y ~ gumbel(a - C*B, B)",
    "y ~ laplace(a + C*B, B)",
    "y ~ negative_binomial(a*B, B + C)",
    "logdensity(y) = const + a*y - B*y^4 + C*cos(y)",
    "y ~ poisson(exp(a*x)*B); observe x; truth {; x ~ uniform(-C, 1); }",
];

/// A nuisance `b` on another scale: `B` in terms of it, and its value given that of `B`.
type Scale = (&'static str, fn(f64) -> f64);

const SCALES: [Scale; 4] = [
    ("exp(b)", f64::ln),
    ("(1/b)", f64::recip),
    ("(1e6*b)", |value| value / 1e6),
    // This one mixes the target in, which changes the raw score of the target.
    ("(b - a + A)", |value| value),
];

fn source(law: usize, [a, b, c]: [f64; 3], nuisance: &str) -> String {
    let law =
        LAWS[law].replace('B', nuisance).replace('C', &c.to_string()).replace('A', &a.to_string());
    format!("observe y; target a = {a}; nuisance b = {b}; {law}")
}

fn values() -> impl Strategy<Value = [f64; 3]> {
    [0.6..2.5, 0.5..3.0, 0.2..0.9]
        .prop_map(|values: [f64; 3]| values.map(|x| (x * 100.0).round() / 100.0))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 30, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn efficient_scores_are_orthogonal(law in 0..LAWS.len(), values in values()) {
        let text = source(law, values, "b");
        let efficient = check(&model(&text), &Default::default()).equations.swap_remove(0);
        prop_assert_eq!(efficient.verdict, Verdict::Orthogonal, "{}", text);
        prop_assert!((efficient.efficiency.unwrap()[0] - 1.0).abs() < 1e-7, "{}", text);
    }

    #[test]
    fn the_nuisance_can_be_reparameterised(law in 0..LAWS.len(), scale in 0..SCALES.len(), [a, b, c] in values()) {
        let at = if LAWS[law].contains("observe x") { "y=2, x=0.3" } else { "y=2" };
        let options = DeriveOptions { at: vec![at.into()], ..Default::default() };
        let (nuisance, to_scale) = SCALES[scale];
        let plain = derive(&model(&source(law, [a, b, c], "b")), &options);
        let other = derive(&model(&source(law, [a, to_scale(b), c], nuisance)), &options);
        let information = plain.information[0][0];
        prop_assert!((other.information[0][0] - information).abs() <= 1e-8 * information);
        let value = plain.values[0][0];
        prop_assert!((other.values[0][0] - value).abs() <= 1e-7 * (information.sqrt() + value.abs()));
    }
}
