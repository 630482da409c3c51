//! A model in, seeded rows from about its first truth out, as CSV.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::Model;
use crate::eval::Program;
use crate::expr::{Expr, Piece, PieceKind, Role};
use crate::law::World;

/// Each variable is drawn from its density on a grid that moves at random.
pub fn csv(model: &Model, set: &str, rows: usize) -> String {
    let world = World::new(model, None, set, None, 1).unwrap();
    let observed: Vec<Expr> =
        world.instance.leaves(Role::Observed).into_iter().map(|leaf| leaf.0).collect();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(7);
    let (mut drawn, mut table): (Vec<Expr>, _) = (vec![], vec![vec![]; rows]);
    for stage in world.stages(&observed).unwrap() {
        let (condition, fallback) = stage.unless.clone().unwrap_or((1.0.into(), 0.0.into()));
        let layout = [vec![condition, fallback], stage.set.ends()].concat();
        let layout = Program::new(&layout, &drawn, &[]).unwrap();
        let own = std::slice::from_ref(&stage.variable);
        let density = Program::new(std::slice::from_ref(&stage.log_density), &drawn, own).unwrap();
        let (mut layout_memory, mut memory) = (layout.memory(), density.memory());
        for row in &mut table {
            layout.set(&mut layout_memory, row);
            density.set(&mut memory, row);
            let layout: Vec<f64> = layout.results(&layout_memory).collect();
            let (shift, pieces) = (random.random(), stage.set.with_ends(&layout[2..]));
            let (mut total, mut chosen) = (0.0, layout[1]);
            for (x, width) in
                pieces.iter().filter(|_| layout[0] != 0.0).flat_map(|p| grid(p, shift))
            {
                density.run(&mut memory, |_| x);
                let weight = (density.results(&memory).next().unwrap().exp() * width).max(0.0);
                total += weight;
                chosen = if random.random::<f64>() * total < weight { x } else { chosen };
            }
            row.push(chosen);
        }
        drawn.push(stage.variable);
    }
    let header = observed.iter().map(|leaf| leaf.name().replace(['[', ']'], ""));
    let cell =
        |row: &[f64], leaf| row[drawn.iter().position(|own| own == leaf).unwrap()].to_string();
    let lines = table.iter().map(|row| observed.iter().map(|leaf| cell(row, leaf)).collect());
    [header.collect()]
        .into_iter()
        .chain(lines)
        .map(|cells: Vec<_>| cells.join(",") + "\n")
        .collect()
}

/// Points with the widths that they stand for.
fn grid(&Piece { kind, low, high }: &Piece<f64>, shift: f64) -> Vec<(f64, f64)> {
    let point = |v: f64| match (low.is_finite(), high.is_finite()) {
        (true, true) => low + (high - low) / (1.0 + (-2.0 * v).exp()),
        (true, false) => low + (2.0 * v).exp(),
        (false, true) => high - (-2.0 * v).exp(),
        (false, false) => v.sinh(),
    };
    let cell = |k: i32| {
        let v = (f64::from(k) + shift) / 25.0;
        (point(v), point(v + 0.02) - point(v - 0.02))
    };
    match kind {
        PieceKind::Interval => (-100..100).map(cell).collect(),
        _ => {
            (0..200).map(|k| (low.max(-99.0) + f64::from(k), 1.0)).filter(|p| p.0 <= high).collect()
        }
    }
}
