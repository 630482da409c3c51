//! Vectors over ranges of positions in, their sums out, by a binary tree.
//!
//! With late entry a row is at risk over a range of event times. Running totals would have to
//! subtract it again, and lose the digits of every smaller risk; the tree only ever adds.

use std::ops::Range;

pub struct Spans {
    /// Node `k` has the children `2k` and `2k + 1`, and the positions are the second half.
    nodes: Vec<f64>,
    length: usize,
    width: usize,
}

pub fn add(sum: &mut [f64], term: &[f64], weight: f64) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += weight * term);
}

/// Visits nodes that cover `range` once.
fn cover(length: usize, range: Range<usize>, mut visit: impl FnMut(usize)) {
    let (mut low, mut high) = (range.start + length, range.end + length);
    while low < high {
        if low % 2 == 1 {
            visit(low);
        }
        if high % 2 == 1 {
            visit(high - 1);
        }
        (low, high) = (low.div_ceil(2), high / 2);
    }
}

impl Spans {
    pub fn zeros(length: usize, width: usize) -> Self {
        Self { nodes: vec![0.0; 2 * length * width], length, width }
    }

    /// Adds `term` at each position of `range`.
    pub fn spread(&mut self, range: Range<usize>, term: &[f64]) {
        cover(self.length, range, |node| add(&mut self.nodes[node * self.width..], term, 1.0));
    }

    /// What has been spread over each position.
    pub fn into_totals(mut self) -> Vec<f64> {
        for node in 2..2 * self.length {
            let (above, own) = self.nodes.split_at_mut(node * self.width);
            add(&mut own[..self.width], &above[node / 2 * self.width..], 1.0);
        }
        self.nodes.split_off(self.length * self.width)
    }

    /// A tree to [`Self::collect`] from, given the vector at each position.
    pub fn over(values: &[f64], width: usize) -> Self {
        let length = values.len() / width;
        let mut nodes = [&vec![0.0; values.len()], values].concat();
        for node in (2..2 * length).rev() {
            let (above, own) = nodes.split_at_mut(node * width);
            add(&mut above[node / 2 * width..], &own[..width], 1.0);
        }
        Self { nodes, length, width }
    }

    /// Adds to `sum` the vector at each position of `range`.
    pub fn collect(&self, range: Range<usize>, sum: &mut [f64]) {
        cover(self.length, range, |node| add(sum, &self.nodes[node * self.width..], 1.0));
    }
}
