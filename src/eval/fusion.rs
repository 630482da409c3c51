//! A program in; the same with each product that only one sum uses taken into that sum out.
//!
//! A step over a block of rows costs mostly its loads and its store. The operations and their order
//! stay the same, and so does every result.

use super::program::{Program, Step};
use crate::expr::Binary;

pub(super) fn fuse(program: &mut Program) {
    let steps = &mut program.steps;
    let mut uses = vec![0_u32; steps.len()];
    let operands = program.by_row.iter().flat_map(|&slot| steps[slot].operands());
    operands.chain(program.outputs.iter().copied()).for_each(|slot| uses[slot] += 1);
    let mut is_inner = vec![false; steps.len()];
    program.by_row.iter().for_each(|&slot| is_inner[slot] = uses[slot] == 1);
    for &slot in &program.by_row {
        let factors = |own: usize| match steps[own] {
            Step::Binary(Binary::Mul, a, b) if is_inner[own] => Some([a, b]),
            _ => None,
        };
        if let Step::Binary(op @ (Binary::Add | Binary::Sub), a, b) = steps[slot] {
            let (first, second) = (factors(a), factors(b));
            if first.or(second).is_some() {
                [(a, first), (b, second)]
                    .iter()
                    .for_each(|(own, taken)| uses[*own] -= u32::from(taken.is_some()));
                let term = |own: usize, taken: Option<[usize; 2]>| {
                    taken.map_or((own, None), |[a, b]| (a, Some(b)))
                };
                steps[slot] = Step::Terms([term(a, first), term(b, second)], op == Binary::Sub);
            }
        }
    }
    program.by_row.retain(|&slot| !is_inner[slot] || uses[slot] > 0);
}
