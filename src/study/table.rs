//! Any density in one variable in; a table to draw from out.
//!
//! The nodes of a quadrature rule follow the density's peaks, kinks and tails, so between neighbours
//! it is a short polynomial to many digits. A draw picks such a cell by its mass, and then a point
//! of it by rejection.

use super::named::uniform;
use super::sampler::Rng;
use crate::diagnostic::{Error, Result};
use crate::eval::{Blueprint, Line, Program, Resolution, Weighted};
use crate::expr::{Expr, Piece, PieceKind};
use crate::integrate::{Points, Trouble, legendre};
use crate::law::Stage;

/// The terms of each polynomial, and the level of the Gauss rule with that many nodes.
const TERMS: usize = 6;
const GAUSS_LEVEL: usize = 1;
/// By so much the cells' masses may miss the quadrature's total.
const SLACK: f64 = 1e-6;

pub struct Tabulator {
    stage: Stage,
    line: Line,
    ends: Program,
}

pub struct Table {
    cells: Vec<Cell>,
    /// The mass up to and including each cell.
    cumulative: Vec<f64>,
}

/// From `anchor + offset`, `width` onwards. An atom has no width.
struct Cell {
    anchor: f64,
    offset: f64,
    width: f64,
    /// Of the Legendre polynomials. The first is the mass.
    coefficients: [f64; TERMS],
}

fn polynomials(x: f64) -> [f64; TERMS] {
    let mut values = [1.0; TERMS];
    values[1] = x;
    for k in 2..TERMS {
        let n = k as f64;
        values[k] = ((2.0 * n - 1.0) * x * values[k - 1] - (n - 1.0) * values[k - 2]) / n;
    }
    values
}

impl Tabulator {
    pub fn new(
        stage: &Stage,
        variable: &Expr,
        log_density: &Expr,
        parents: &[Expr],
    ) -> Result<Self> {
        let line = Line::new(Blueprint {
            variable,
            set: &stage.set,
            log_density,
            landmarks: vec![],
            uniforms: parents,
            parents: &[],
            whole_numbers_only: true,
        })?;
        Ok(Self {
            stage: stage.clone(),
            line,
            ends: Program::new(&stage.set.ends(), parents, &[])?,
        })
    }

    pub fn table(&self, parents: &[f64]) -> Result<Table> {
        let (mut state, mut memory) = (self.line.state(), self.ends.memory());
        self.line.locate(&mut state, parents);
        self.ends.set(&mut memory, parents);
        let pieces = self.stage.set.with_ends(&self.ends.results(&memory).collect::<Vec<_>>());
        let gauss = legendre(GAUSS_LEVEL, -1.0, 1.0);
        let shapes: [[f64; TERMS]; TERMS] = std::array::from_fn(|i| {
            let (values, weight) = (polynomials(gauss.points.value(i)), gauss.log_weight[i].exp());
            std::array::from_fn(|k| (k as f64 + 0.5) * weight * values[k])
        });
        for level in [1, 3, 5, 7] {
            let rule = self.line.weighted(&mut state, Resolution { level, whole: false });
            let rule = rule.map_err(|trouble| self.failure(Some(trouble)))?;
            let (mut cells, mut points) = (cells(&rule, &pieces), Points::default());
            for cell in cells.iter().filter(|cell| cell.width > 0.0) {
                for i in 0..TERMS {
                    let offset = cell.offset_at(gauss.points.value(i));
                    points.push(cell.anchor, offset, offset.abs().ln());
                }
            }
            let logs = self.line.log_density(&mut state, &points);
            let wide = cells.iter_mut().filter(|cell| cell.width > 0.0);
            for (cell, logs) in wide.zip(logs.chunks(TERMS)) {
                let log_scale = cell.width.ln() - rule.log_mass;
                for (log, shape) in logs.iter().zip(&shapes).filter(|pair| pair.0.is_finite()) {
                    let height = (log + log_scale).exp();
                    cell.coefficients.iter_mut().zip(shape).for_each(|(c, s)| *c += height * s);
                }
            }
            let add = |sum: &mut f64, cell: &Cell| {
                *sum += cell.coefficients[0];
                Some(*sum)
            };
            let cumulative: Vec<f64> = cells.iter().scan(0.0, add).collect();
            if cumulative.last().is_some_and(|total| (total - 1.0).abs() < SLACK) {
                return Ok(Table { cells, cumulative });
            }
        }
        Err(self.failure(None))
    }

    fn failure(&self, trouble: Option<Trouble>) -> Error {
        let cause = match trouble {
            Some(Trouble::Diverges(_)) => "its density is improper, and does not integrate",
            Some(Trouble::Undefined(_)) => "its log-density is not a number everywhere in its set",
            Some(Trouble::Empty) => "its density is zero everywhere",
            Some(Trouble::TooWide) => "it takes too many values to list",
            None => "its density is too rough to follow",
        };
        let name = self.stage.variable.name();
        Error::refusal(format!("`{name}` cannot be drawn: {cause}")).at(&self.stage.span)
    }
}

/// The atoms with their masses, and the gaps between the other nodes, still empty.
fn cells(rule: &Weighted, pieces: &[Piece<f64>]) -> Vec<Cell> {
    let (points, mut cells, mut stops) = (&rule.nodes.points, vec![], vec![]);
    for (i, &anchor) in points.anchor.iter().enumerate() {
        if points.log_offset[i] == f64::NEG_INFINITY {
            let coefficients = std::array::from_fn(|k| if k == 0 { rule.weights[i] } else { 0.0 });
            cells.push(Cell { anchor, offset: 0.0, width: 0.0, coefficients });
        } else {
            // A jump or an end lies at an anchor, and no cell may straddle it.
            let is_new = stops.last().is_none_or(|last: &(f64, f64)| last.0 != anchor);
            stops.extend(is_new.then_some((anchor, 0.0)));
            stops.push((anchor, points.offset[i]));
        }
    }
    stops.sort_unstable_by(|a, b| (a.0 + a.1).total_cmp(&(b.0 + b.1)).then(a.1.total_cmp(&b.1)));
    for pair in stops.windows(2) {
        let [(anchor, offset), next] = [pair[0], pair[1]];
        let width = (next.0 - anchor) + (next.1 - offset);
        let middle = anchor + (offset + width / 2.0);
        let holds =
            |p: &Piece<f64>| p.kind == PieceKind::Interval && (p.low..=p.high).contains(&middle);
        if width > 0.0 && pieces.iter().any(holds) {
            cells.push(Cell { anchor, offset, width, coefficients: [0.0; TERMS] });
        }
    }
    cells
}

impl Cell {
    /// `x` runs from -1 to 1.
    fn offset_at(&self, x: f64) -> f64 {
        self.offset + self.width * (x + 1.0) / 2.0
    }
}

impl Table {
    pub fn draw(&self, rng: &mut Rng) -> f64 {
        let last = self.cells.len() - 1;
        let mass = uniform(rng) * self.cumulative[last];
        let cell = &self.cells[self.cumulative[..last].partition_point(|&sum| sum < mass)];
        let ceiling: f64 = cell.coefficients.iter().map(|c| c.abs()).sum();
        loop {
            let x = 2.0 * uniform(rng) - 1.0;
            let height: f64 =
                polynomials(x).iter().zip(&cell.coefficients).map(|(p, c)| p * c).sum();
            if uniform(rng) * ceiling <= height {
                return cell.anchor + cell.offset_at(x);
            }
        }
    }
}
