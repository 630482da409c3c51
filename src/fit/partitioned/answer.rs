//! A question and one partition in; its answer out.

use super::super::bind::{Bound, Read};
use super::super::frame::Frame;
use super::super::sampling::Groups;
use super::super::{FitOptions, support};
use super::message::{Facts, Graph, Job, Numbers, Selection, Setup, Survey, decode, encode};
use crate::diagnostic::{Result, Source};
use crate::eval::{Inputs, Product, Reducer, Rows};
use crate::expr::{Expr, Stored};
use crate::linalg::Matrix;
use crate::{Data, Model};

/// Answers a question of [`Partitions::ask`](crate::Partitions::ask) from the rows of one part.
/// The question must come from this library, through a channel that is trusted.
pub fn answer(question: &[u8], part: &Data) -> Result<Vec<u8>> {
    let (setup, job): (Setup, Job) = decode(question)?;
    let Setup { model: [name, text], bind, layers: [set, given], inference, vcov, .. } = setup;
    let model = Model::from_source(&Source::new(name, text))?;
    let layers = [&model.settings("--set", &set)?, &model.settings("--given", &given)?];
    let options = FitOptions { bind, inference, vcov, ..FitOptions::default() };
    let read = Read::new(&model, part, &options, &layers, setup.used, &setup.agreed)?;
    let levels = read.open_levels();
    if !levels.is_empty() {
        return encode(&Survey::Levels(levels));
    }
    let Bound { instance, mut frame, stated, undropped, incomplete } = read.bind(&layers)?;
    let sources: Vec<usize> = (0..frame.count).map(|row| frame.source_row(row)).collect();
    let (cells, labels) = stated.cells(&sources);
    let weights = stated.weights(sources.into_iter());
    let weight = weights.as_ref().map(|own| own.iter().sum());
    if let Some(weights) = weights {
        frame.add_column("weight", weights.iter().map(|own| own / setup.weight_unit).collect());
    }
    let matrices = match job {
        Job::Survey => {
            if frame.count > 0 {
                support::check(&instance, &frame)?;
            }
            let (constants, values): (Vec<Expr>, _) = frame.constants.into_iter().unzip();
            let (labelled, texts): (Vec<Expr>, _) = frame.labels.into_iter().unzip();
            return encode(&Survey::Facts(Box::new(Facts {
                rows: frame.source_rows,
                used: frame.count,
                sizes: instance.sizes.clone(),
                entries: Stored::new(&[frame.leaves, constants, labelled].concat()),
                constants: values,
                labels: texts,
                extents: frame.extents,
                undropped,
                incomplete,
                weight,
                cells: labels,
            })));
        }
        Job::Rows(selection) => {
            let rows = selection.rows(frame.count);
            vec![Matrix::from_vec(rows.len(), frame.columns.len(), frame.gather(&rows).concat())]
        }
        Job::Sums(selection, graph, products) => sums(&frame, &selection, &graph, &products)?,
        Job::Cells(graph) => vec![in_cells(&frame, &graph, &cells)?],
    };
    encode(&(frame.count, matrices.into_iter().map(Numbers::from).collect::<Vec<_>>()))
}

impl Selection {
    fn rows(&self, count: usize) -> Vec<usize> {
        match *self {
            Self::Listed(ref rows) => rows.iter().copied().filter(|&row| row < count).collect(),
            Self::Blocks { length, stride, first } => {
                (0..count).filter(|row| (first + row) / length % stride == 0).collect()
            }
        }
    }
}

impl Graph {
    fn open(&self, frame: &Frame) -> (Inputs, Vec<Expr>) {
        let mut uniforms = self.exprs.restore();
        let outputs = uniforms.split_off(self.uniforms.len());
        (Inputs { uniforms, columns: frame.leaves.clone() }, outputs)
    }
}

fn sums(
    frame: &Frame,
    selection: &Selection,
    graph: &Graph,
    products: &[Product<usize>],
) -> Result<Vec<Matrix>> {
    let (inputs, outputs) = graph.open(frame);
    let products: Vec<Product> =
        products.iter().map(|own| own.map(|&k| outputs[k].clone())).collect();
    let reducer = Reducer::new(&products, &inputs)?;
    let sum = |rows: &Rows| reducer.sum(&graph.uniforms, rows, products.len());
    if matches!(selection, Selection::Blocks { stride: 1, .. }) {
        return Ok(sum(&frame.rows()));
    }
    let rows = selection.rows(frame.count);
    Ok(sum(&Rows::new(&frame.gather(&rows), rows.len())))
}

fn in_cells(frame: &Frame, graph: &Graph, cells: &Groups) -> Result<Matrix> {
    let (inputs, outputs) = graph.open(frame);
    frame.totals(&outputs, &inputs.uniforms, &graph.uniforms, Some(cells))
}
