//! Features that are nearly collinear in; orthogonal ones that span the same space out.
//!
//! `dot(b, x)` becomes `dot(c, x T)` with `b = T c`, and the moments `r * z` become `r * z T`. Neither
//! changes an estimate, but sums of products of the new features keep their digits.

use crate::diagnostic::Result;
use crate::eval::{Block, Inputs, Product, Reducer, Rows, channels};
use crate::expr::{Expr, Rewriter};
use crate::linalg::{Matrix, Vector};

/// A feature is collinear with others if they cancel it to this share of their size.
const COLLINEAR: f64 = 1e-12;
/// About how many rows are enough to judge by.
const SAMPLE: usize = 4096;

/// Where the Gram matrices come from.
pub struct Design<'a> {
    pub inputs: &'a Inputs,
    pub uniforms: &'a [f64],
    pub rows: Rows<'a>,
    /// Features are left alone if the others explain no more of each than one minus this.
    pub least_share: f64,
}

/// A triangular change of features, with ones on its diagonal.
struct Change {
    matrix: Matrix,
    /// The new features that are zero.
    null: Vec<usize>,
}

/// A change of the parameters.
pub struct Basis {
    /// The places of some parameters, and the matrix that takes their working values to their own.
    groups: Vec<(Vec<usize>, Matrix)>,
    /// Each set of collinear features, with the places of their coefficients.
    pub collinear: Vec<Vec<(Expr, usize)>>,
    replacements: Vec<(Expr, Expr)>,
}

impl Basis {
    /// `may_mix` says which parameters may be replaced by combinations.
    pub fn new(
        exprs: &[Expr],
        parameters: &[Expr],
        may_mix: impl Fn(usize) -> bool,
        design: &Design,
    ) -> Result<Self> {
        let mut basis = Self { groups: vec![], collinear: vec![], replacements: vec![] };
        let mut products = channels(exprs, parameters);
        products.retain(|channel| channel.scalar != parameters[channel.places[0]]);
        let (mut taken, mut zeros) = (vec![false; parameters.len()], vec![]);
        for product in &products {
            let mut pairs: Vec<(Expr, usize)> =
                product.features.iter().cloned().zip(product.places.iter().copied()).collect();
            pairs.retain(|pair| may_mix(pair.1) && !std::mem::replace(&mut taken[pair.1], true));
            // With the nuisances first, their scores span what they did before.
            pairs.sort_by_key(|pair| parameters[pair.1].has(crate::expr::Role::Target));
            let (features, places): (Vec<Expr>, Vec<usize>) = pairs.iter().cloned().unzip();
            let Some(Change { matrix, null }) = design.orthogonalise(&features)? else { continue };
            for &k in &null {
                let involved = (0..=k).filter(|&j| matrix[(j, k)] != 0.0);
                basis.collinear.push(involved.map(|j| pairs[j].clone()).collect());
                zeros.push(combination(&features, matrix.column(k).iter()));
            }
            basis.groups.push((places, matrix));
        }
        if basis.groups.is_empty() {
            return Ok(basis);
        }
        for (places, matrix) in &basis.groups {
            for (row, &place) in matrix.row_iter().zip(places) {
                let terms = row.iter().zip(places).map(|(&t, &other)| &parameters[other] * t);
                basis.replacements.push((parameters[place].clone(), terms.sum()));
            }
        }
        for product in &products {
            let mut pairs = basis.changed(product);
            pairs.iter_mut().filter(|pair| zeros.contains(&pair.1)).for_each(|p| p.1 = 0.0.into());
            let (coefficients, features) =
                pairs.into_iter().map(|(j, x)| (parameters[j].clone(), x)).unzip();
            let changed = Expr::concat(coefficients).dot(&Expr::concat(features));
            basis.replacements.push((product.scalar.clone(), changed));
        }
        Ok(basis)
    }

    /// The place of each working parameter in a dot product, with its feature.
    fn changed(&self, product: &Block) -> Vec<(usize, Expr)> {
        let mut pairs: Vec<(usize, Expr)> =
            product.places.iter().copied().zip(product.features.iter().cloned()).collect();
        for (places, matrix) in &self.groups {
            let own: Vec<_> = pairs.extract_if(.., |pair| places.contains(&pair.0)).collect();
            let of =
                |place: &usize| own.iter().filter(|p| p.0 == *place).map(|p| p.1.clone()).sum();
            let features: Vec<Expr> = places.iter().map(of).collect();
            let new = matrix.column_iter().map(|column| combination(&features, column.iter()));
            pairs.extend(places.iter().copied().zip(new).filter(|_| !own.is_empty()));
        }
        pairs
    }

    /// Rewrites expressions in the declared parameters as expressions in the working ones.
    pub fn rewriter(&self) -> Rewriter {
        Rewriter::replacing(self.replacements.iter().cloned())
    }

    /// The derivative of the declared parameters in the working ones, on which they depend linearly.
    pub fn matrix(&self, size: usize) -> Matrix {
        let mut whole = Matrix::identity(size, size);
        for (places, matrix) in &self.groups {
            for (k, &column) in places.iter().enumerate() {
                places
                    .iter()
                    .enumerate()
                    .for_each(|(j, &row)| whole[(row, column)] = matrix[(j, k)]);
            }
        }
        whole
    }

    /// The working values of declared ones.
    pub fn working(&self, mut point: Vec<f64>) -> Vec<f64> {
        for (places, matrix) in &self.groups {
            let mut values = Vector::from_iterator(places.len(), places.iter().map(|&j| point[j]));
            matrix.solve_upper_triangular_mut(&mut values);
            places.iter().zip(&values).for_each(|(&j, &value)| point[j] = value);
        }
        point
    }
}

fn combination<'a>(features: &[Expr], weights: impl Iterator<Item = &'a f64>) -> Expr {
    let terms = weights.zip(features).filter(|(weight, x)| **weight != 0.0 && !x.is(0.0));
    let (weights, features): (Vec<Expr>, Vec<Expr>) =
        terms.map(|(w, x)| ((*w).into(), x.clone())).unzip();
    match (&weights[..], &features[..]) {
        ([], _) => 0.0.into(),
        ([weight], [feature]) => weight * feature,
        _ => Expr::concat(weights).dot(&Expr::concat(features)),
    }
}

impl Design<'_> {
    /// Features for a block of moments that say the same as `features`.
    pub fn instruments(&self, features: &[Expr]) -> Result<Vec<Expr>> {
        Ok(match self.orthogonalise(features)? {
            Some(change) => change.features(features),
            None => features.to_vec(),
        })
    }

    fn gram(&self, features: Vec<Expr>, stride: usize) -> Result<Matrix> {
        let product = Product { weight: 1.0.into(), left: features.clone(), right: features };
        let rows = Rows { stride, ..self.rows.clone() };
        Ok(Reducer::new(&[product], self.inputs)?.sum(self.uniforms, &rows, 1).swap_remove(0))
    }

    fn orthogonalise(&self, features: &[Expr]) -> Result<Option<Change>> {
        let size = features.len();
        if size == 0 || size == 1 && features[0].constant().is_some() {
            return Ok(None);
        }
        let stride = (self.rows.count / SAMPLE.max(20 * size)).max(1);
        // A sample can miss the only rows in which a rare feature is not zero.
        let mut change = self.orthogonalise_over(features, stride)?;
        if stride > 1 && change.as_ref().is_some_and(|change| !change.null.is_empty()) {
            change = self.orthogonalise_over(features, 1)?;
        }
        Ok(change)
    }

    /// Each round of Gram-Schmidt works on a fresh Gram matrix, and so gains digits on the last.
    fn orthogonalise_over(&self, features: &[Expr], stride: usize) -> Result<Option<Change>> {
        let mut gram = self.gram(features.to_vec(), stride)?;
        let (size, norms) = (features.len(), gram.diagonal().map(f64::sqrt));
        let mut change = Change { matrix: Matrix::identity(size, size), null: vec![] };
        for round in 0..6 {
            let cancelled = change.matrix.abs().tr_mul(&norms);
            change.null =
                (0..size).filter(|&k| gram[(k, k)].sqrt() <= COLLINEAR * cancelled[k]).collect();
            let (step, share) = eliminate(gram, &change.null);
            if round == 0 && (share.is_nan() || change.null.is_empty() && share > self.least_share)
            {
                return Ok(None);
            } else if share > 0.1 {
                break;
            }
            change.matrix *= step;
            let new =
                change.matrix.column_iter().map(|column| combination(features, column.iter()));
            gram = self.gram(new.collect(), stride)?;
        }
        for &k in &change.null {
            let is_noise = |j: usize, t: f64| j < k && t.abs() * norms[j] <= 1e-8 * norms[k];
            let cleaned = change
                .matrix
                .column(k)
                .map_with_location(|j, _, t| if is_noise(j, t) { 0.0 } else { t });
            change.matrix.set_column(k, &cleaned);
        }
        Ok(Some(change))
    }
}

impl Change {
    fn features(&self, old: &[Expr]) -> Vec<Expr> {
        let new = |k: usize| match self.null.contains(&k) {
            true => 0.0.into(),
            false => combination(old, self.matrix.column(k).iter()),
        };
        (0..old.len()).map(new).collect()
    }
}

/// The change that makes each feature orthogonal to those before it, and the least share of a
/// feature's square that is then left. Features that are `null`, or nearly, explain no others.
fn eliminate(mut gram: Matrix, null: &[usize]) -> (Matrix, f64) {
    let (size, squares) = (gram.nrows(), gram.diagonal());
    let (mut lower, mut least) = (Matrix::identity(size, size), 1.0_f64);
    if !gram.iter().all(|entry| entry.is_finite()) {
        return (lower, f64::NAN);
    }
    for k in (0..size).filter(|k| !null.contains(k)) {
        let (pivot, rest) = (gram[(k, k)], size - k - 1);
        least = least.min(pivot / squares[k]);
        if pivot > 1e-11 * squares[k] {
            let below = gram.column(k).rows(k + 1, rest) / pivot;
            gram.view_mut((k + 1, k + 1), (rest, rest)).syger(-pivot, &below, &below, 1.0);
            lower.view_mut((k + 1, k), (rest, 1)).copy_from(&below);
        }
    }
    null.iter().for_each(|&k| lower.view_mut((k, 0), (1, k)).fill(0.0));
    let mut inverse = Matrix::identity(size, size);
    lower.solve_lower_triangular_mut(&mut inverse);
    (inverse.transpose(), least)
}
