//! A polynomial in, its factors out. It finds every factor that lacks the atom of lowest degree or
//! is linear in it, within bounds; whatever remains counts as one factor.

use num_traits::One;

use super::poly::{AtomId, Monomial, Poly, Rational, Term, Work, approximate, gcd};

/// The most divisors of an end coefficient that are tried as part of a root.
const MOST_DIVISORS: usize = 96;

/// A term times powers of primitive polynomials.
pub struct Factored {
    pub unit: Term,
    pub factors: Vec<(Poly, i32)>,
}

pub fn factor(poly: &Poly, work: &mut Work) -> Option<Factored> {
    let (unit, primitive) = poly.primitive(work)?;
    let (mut factors, mut waiting): (Vec<(Poly, i32)>, _) = (vec![], vec![primitive]);
    while let Some(next) = waiting.pop() {
        if next.terms().len() < 2 {
            continue;
        } else if let Some(found) = factors.iter_mut().find(|found| found.0 == next) {
            found.1 += 1;
        } else if let Some(pair) = split(&next, work) {
            waiting.extend(pair);
        } else {
            factors.push((next, 1));
        }
    }
    factors.sort();
    Some(Factored { unit, factors })
}

/// Small prime factors with their powers; a large one may be composite.
pub fn primes(mut number: i128) -> Vec<(i128, i32)> {
    let mut found = vec![];
    for prime in (2..100).take_while({
        let whole = number;
        move |prime| prime * prime <= whole
    }) {
        let mut power = 0;
        while number % prime == 0 {
            (number, power) = (number / prime, power + 1);
        }
        found.extend((power > 0).then_some((prime, power)));
    }
    found.extend((number > 1).then_some((number, 1)));
    found
}

fn split(poly: &Poly, work: &mut Work) -> Option<[Poly; 2]> {
    let degree = |atom| poly.terms().iter().map(|term| term.0.power_of(atom)).max().unwrap_or(0);
    let atoms = poly.atoms();
    work.spend(poly.terms().len() * (1 + atoms.len() / 4))?;
    let atom = atoms.into_iter().min_by_key(|&atom| degree(atom))?;
    let coefficients = poly.by_power(atom);
    let smallest = coefficients.values().min_by_key(|coefficient| coefficient.terms().len())?;
    for (candidate, _) in factor(smallest, work)?.factors {
        if let Some(rest) = poly.divide(&candidate, work) {
            return Some([candidate, rest]);
        }
    }
    let stride = coefficients.keys().fold(0, |stride, &k| gcd(stride, k.into())) as i32;
    let mut strides = vec![1, stride];
    strides.dedup();
    strides.retain(|&stride| stride < degree(atom));
    strides.into_iter().find_map(|stride| linear_factor(poly, atom, stride, work))
}

/// A factor `a*atom^stride + b`, where `a` divides the highest coefficient and `b` the lowest.
/// Candidates are screened as roots in floating point, and confirmed by exact division.
fn linear_factor(poly: &Poly, atom: AtomId, stride: i32, work: &mut Work) -> Option<[Poly; 2]> {
    let coefficients = poly.by_power(atom);
    let sampled: Vec<(i32, f64)> =
        coefficients.iter().map(|(k, c)| (k / stride, sample(c))).collect();
    let is_root = |x: f64| {
        let terms = sampled.iter().map(|&(power, value)| value * x.powi(power));
        terms.clone().sum::<f64>().abs() <= 1e-9 * terms.map(f64::abs).sum::<f64>()
    };
    let highs = divisors(coefficients.last_key_value()?.1, work)?;
    let lows = divisors(coefficients.first_key_value()?.1, work)?;
    work.spend(highs.len() * lows.len() / 4)?;
    let moving = Poly::term(Monomial::of(atom, stride), Rational::one());
    for (a, b) in highs.iter().flat_map(|a| lows.iter().map(move |b| (a, b))) {
        for sign in [1, -1].into_iter().filter(|&sign| is_root(-f64::from(sign) * b.1 / a.1)) {
            let b = if sign == 1 { b.0.clone() } else { b.0.negated() };
            let candidate = a.0.times(&moving, work)?.plus(&b, work)?.primitive(work)?.1;
            if let Some(rest) = poly.divide(&candidate, work) {
                return Some([candidate, rest]);
            }
        }
    }
    None
}

fn divisors(poly: &Poly, work: &mut Work) -> Option<Vec<(Poly, f64)>> {
    let Factored { unit: (monomial, number), mut factors } = factor(poly, work)?;
    factors.extend(monomial.0.iter().map(|&(atom, power)| (Poly::atom(atom), power)));
    factors.extend(primes(number.numer().abs()).into_iter().map(|(p, k)| (Poly::number(p), k)));
    let mut all = vec![(Poly::number(1), 1.0)];
    for (prime, power) in factors {
        let (count, value) = (all.len(), sample(&prime));
        for earlier in (0..count * power as usize).take(MOST_DIVISORS.saturating_sub(count)) {
            all.push((all[earlier].0.times(&prime, work)?, all[earlier].1 * value));
        }
    }
    Some(all)
}

/// The value at a fixed point with no special relations among its coordinates.
fn sample(poly: &Poly) -> f64 {
    let coordinate = |atom: AtomId| 1.25 + 0.5 * (((atom + 1) as f64).powf(1.7)).sin();
    let term = |(monomial, value): &Term| {
        monomial.0.iter().fold(approximate(value), |product, f| product * coordinate(f.0).powi(f.1))
    };
    poly.terms().iter().map(term).sum()
}
