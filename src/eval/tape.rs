//! The block tape: a program's row steps, run over [`BLOCK`] rows at a time in vector registers.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use rayon::prelude::*;

use super::lowering::Lowering;
use super::program::{Memory, Program, Step};
use super::vector::{self, Operand};
use crate::diagnostic::Result;
use crate::expr::Expr;

/// Rows in a register. The live registers of a usual model then fit the first-level cache.
pub const BLOCK: usize = 256;
/// The lanes of the widest vector. Registers are filled to a multiple of it.
pub(super) const LANES: usize = 8;
/// Rows in one thread's share of [`Tape::columns`].
const CHUNK: usize = 16 * BLOCK;

#[derive(Clone)]
#[repr(align(64))]
struct Register([f64; BLOCK]);

#[derive(Clone)]
pub struct Tape {
    program: Program,
    /// The register of each slot that has one. Uniform outputs have one too.
    registers: Vec<Option<usize>>,
    register_count: usize,
    /// The column of each slot that can be read where it lies, since only vector steps use it.
    in_place: Vec<Option<usize>>,
}

/// The work space of one thread.
pub struct Machine {
    memory: Memory<f64>,
    registers: Vec<Register>,
    level: Level,
}

impl Tape {
    pub fn new(outputs: &[Expr], uniforms: &[Expr], columns: &[Expr]) -> Result<Self> {
        let mut lowering = Lowering::new(uniforms, columns);
        let outputs: Vec<Expr> = outputs.iter().map(|output| lowering.lower(output)).collect();
        let mut program = Program::new(&outputs, uniforms, columns)?;
        super::fusion::fuse(&mut program);
        Ok(Self::allocate(program))
    }

    /// Gives each row step a register that none of its operands holds, and reuses the dead ones.
    fn allocate(program: Program) -> Self {
        let mut last_use = vec![0; program.steps.len()];
        for &slot in &program.by_row {
            program.steps[slot].operands().into_iter().for_each(|operand| last_use[operand] = slot);
        }
        program.outputs.iter().for_each(|&slot| last_use[slot] = usize::MAX);
        let (mut registers, mut free, mut register_count) =
            (vec![None; program.steps.len()], vec![], 0);
        let mut take = |free: &mut Vec<usize>| {
            free.pop().unwrap_or_else(|| {
                register_count += 1;
                register_count - 1
            })
        };
        for &slot in program.hoisted.iter().filter(|&&slot| last_use[slot] == usize::MAX) {
            registers[slot] = Some(take(&mut free));
        }
        for &slot in &program.by_row {
            let filled = match &program.steps[slot] {
                Step::Integral(inner, _) => inner.count(),
                Step::Mean => 0,
                _ => 1,
            };
            (slot..slot + filled).for_each(|slot| registers[slot] = Some(take(&mut free)));
            for operand in program.steps[slot].operands() {
                if last_use[operand] == slot {
                    free.extend(registers[operand]);
                    last_use[operand] = 0;
                }
            }
        }
        let column =
            |step: &Step| if let Step::Column(column) = step { Some(*column) } else { None };
        let mut in_place: Vec<Option<usize>> = program.steps.iter().map(column).collect();
        let integrals = program.steps.iter().filter(|step| matches!(step, Step::Integral(..)));
        for slot in integrals.flat_map(Step::operands).chain(program.outputs.iter().copied()) {
            in_place[slot] = None;
        }
        Self { program, registers, register_count, in_place }
    }

    /// Whether each row takes a numerical integral.
    pub fn is_slow(&self) -> bool {
        let Program { by_row, steps, .. } = &self.program;
        by_row.iter().any(|&slot| matches!(steps[slot], Step::Integral(..)))
    }

    pub fn machine(&self) -> Machine {
        let registers = vec![Register([0.0; BLOCK]); self.register_count];
        Machine { memory: self.program.memory(), registers, level: Level::new() }
    }

    /// Computes what depends on the uniform inputs alone.
    pub fn set(&self, machine: &mut Machine, uniforms: &[f64]) {
        self.program.set(&mut machine.memory, uniforms);
        for &slot in self
            .program
            .outputs
            .iter()
            .filter(|slot| self.program.hoisted.binary_search(slot).is_ok())
        {
            if let Some(register) = self.registers[slot] {
                machine.registers[register].0.fill(machine.memory.slots[slot]);
            }
        }
    }

    /// Runs at most [`BLOCK`] rows.
    pub fn run(&self, machine: &mut Machine, columns: &[&[f64]], rows: Range<usize>) {
        crate::cancel::check();
        dispatch!(machine.level, simd => self.run_with(simd, machine, columns, rows));
    }

    /// An output of the last run. Entries past its rows hold nothing of use.
    pub fn output<'a>(&self, machine: &'a Machine, index: usize) -> &'a [f64; BLOCK] {
        &machine.registers[self.registers[self.program.outputs[index]].unwrap_or(0)].0
    }

    /// Every output at every row of `columns`, on this thread.
    pub fn fill(&self, machine: &mut Machine, columns: &[&[f64]]) -> Vec<Vec<f64>> {
        self.fill_rows(machine, columns, 0..columns.first().map_or(1, |column| column.len()))
    }

    fn fill_rows(
        &self,
        machine: &mut Machine,
        columns: &[&[f64]],
        rows: Range<usize>,
    ) -> Vec<Vec<f64>> {
        let mut outputs: Vec<Vec<f64>> =
            self.program.outputs.iter().map(|_| Vec::with_capacity(rows.len())).collect();
        for start in rows.clone().step_by(BLOCK).filter(|_| !self.program.outputs.is_empty()) {
            let count = BLOCK.min(rows.end - start);
            self.run(machine, columns, start..start + count);
            for (index, output) in outputs.iter_mut().enumerate() {
                output.extend_from_slice(&self.output(machine, index)[..count]);
            }
        }
        outputs
    }

    /// Every output at each of `rows` rows, on all threads.
    pub fn columns(&self, uniforms: &[f64], columns: &[&[f64]], rows: usize) -> Vec<Vec<f64>> {
        let mut first = self.machine();
        self.set(&mut first, uniforms);
        let chunk = if self.is_slow() { 4 * LANES } else { CHUNK };
        if rows <= chunk {
            return self.fill_rows(&mut first, columns, 0..rows);
        }
        let fill = |machine: &mut Machine, start: usize| {
            self.fill_rows(machine, columns, start..rows.min(start + chunk))
        };
        let parts: Vec<Vec<Vec<f64>>> =
            (0..rows).into_par_iter().step_by(chunk).map_init(|| first.fork(), fill).collect();
        (0..self.program.outputs.len())
            .map(|index| parts.iter().flat_map(|part| &part[index]).copied().collect())
            .collect()
    }

    #[inline(always)]
    fn run_with<S: Simd>(
        &self,
        simd: S,
        machine: &mut Machine,
        columns: &[&[f64]],
        rows: Range<usize>,
    ) {
        let (count, padded) = (rows.len(), rows.len().next_multiple_of(LANES));
        for &slot in &self.program.by_row {
            let step = &self.program.steps[slot];
            if let Step::Integral(..) | Step::Mean = step {
                self.integrate_rows(machine, slot, count);
                continue;
            }
            let target = self.registers[slot].unwrap_or(0);
            let (before, rest) = machine.registers.split_at_mut(target);
            let Some((out, after)) = rest.split_first_mut() else { continue };
            let out = &mut out.0[..padded];
            let places = Places {
                tape: self,
                before,
                after,
                uniforms: &machine.memory.slots,
                columns,
                rows: &rows,
            };
            match step {
                Step::Column(column) if places.column(slot).is_none() => {
                    out[..count].copy_from_slice(&columns[*column][rows.clone()])
                }
                Step::Terms(terms, is_difference) => {
                    let [(a, b), (c, d)] = *terms;
                    let (b, d) = (places.optional(b), places.optional(d));
                    let (a, b) = ((places.operand(a), b), (places.operand(c), d));
                    vector::terms(a, b, if *is_difference { -1.0 } else { 1.0 }, out)
                }
                Step::Unary(op, a) => vector::unary(simd, *op, places.operand(*a), out),
                Step::Binary(op, a, b) => {
                    vector::binary(*op, places.operand(*a), places.operand(*b), out)
                }
                Step::If(test, a, b) => vector::select(
                    places.operand(*test),
                    places.operand(*a),
                    places.operand(*b),
                    out,
                ),
                Step::Dot(pairs) => {
                    out.fill(0.0);
                    let (mut terms, mut held) = ([(0.0, &[][..]); 4], 0);
                    for (a, b) in pairs {
                        match (places.operand(*a), places.operand(*b)) {
                            (Operand::Same(coefficient), Operand::Rows(column)) => {
                                (terms[held], held) = ((coefficient, column), (held + 1) % 4);
                                if held == 0 {
                                    vector::add_columns(terms, out);
                                }
                            }
                            (a, b) => vector::add_product(a, b, out),
                        }
                    }
                    for &(a, b) in &terms[..held] {
                        vector::add_product(Operand::Same(a), Operand::Rows(b), out);
                    }
                }
                _ => {}
            }
        }
    }

    fn integrate_rows(&self, machine: &mut Machine, slot: usize, count: usize) {
        let Step::Integral(inner, inputs) = &self.program.steps[slot] else { return };
        let Machine { memory, registers, .. } = machine;
        let state = memory.integrals[slot].get_or_insert_with(|| inner.state());
        let read = |slot: &usize| match self.registers[*slot] {
            Some(register) => registers[register].0[..count].to_vec(),
            None => vec![memory.slots[*slot]; count],
        };
        let columns: Vec<Vec<f64>> = inputs.iter().map(read).collect();
        let columns: Vec<&[f64]> = columns.iter().map(Vec::as_slice).collect();
        for (row, values) in inner.integrate_rows(state, &columns, count).into_iter().enumerate() {
            for (register, value) in self.registers[slot..].iter().flatten().zip(values) {
                registers[*register].0[row] = value;
            }
        }
    }
}

/// Where the operands of one step lie: in the registers before and after its own, or elsewhere.
struct Places<'a> {
    tape: &'a Tape,
    before: &'a [Register],
    after: &'a [Register],
    uniforms: &'a [f64],
    columns: &'a [&'a [f64]],
    rows: &'a Range<usize>,
}

impl<'a> Places<'a> {
    /// A short block is copied, since its vectors run past its end.
    #[inline(always)]
    fn column(&self, slot: usize) -> Option<usize> {
        self.tape.in_place[slot].filter(|_| self.rows.len().is_multiple_of(LANES))
    }

    #[inline(always)]
    fn optional(&self, slot: Option<usize>) -> Operand<'a> {
        match slot {
            Some(slot) => self.operand(slot),
            None => Operand::Same(1.0),
        }
    }

    #[inline(always)]
    fn operand(&self, slot: usize) -> Operand<'a> {
        let own = self.before.len();
        match (self.column(slot), self.tape.registers[slot]) {
            (Some(column), _) => Operand::Rows(&self.columns[column][self.rows.clone()]),
            (_, Some(register)) if register < own => Operand::Rows(&self.before[register].0),
            (_, Some(register)) => Operand::Rows(&self.after[register - own - 1].0),
            _ => Operand::Same(self.uniforms[slot]),
        }
    }
}

impl Machine {
    pub(super) fn level(&self) -> Level {
        self.level
    }

    /// A copy for another thread, which keeps what was computed from the uniform inputs.
    pub fn fork(&self) -> Self {
        Self { memory: self.memory.fork(), registers: self.registers.clone(), level: self.level }
    }
}
