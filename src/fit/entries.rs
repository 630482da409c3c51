//! Bindings and a table in; the values of each observed entry, and the rows that miss one, out.

use std::borrow::Cow;

use super::frame::Extent;
use super::items::{Binding, Item, stand_in};
use crate::data::{Column, Table};
use crate::diagnostic::{Error, Result};
use crate::eval::Tape;
use crate::expr::{Expr, Role};
use crate::limits::LEVELS;
use crate::model::{Instance, Variable};

/// One entry of an observed name, over all rows of the table.
pub struct Entry<'m, 'd> {
    pub variable: &'m Variable,
    pub label: String,
    pub values: Values<'d>,
    /// The rows in which a cell that it needs is blank.
    pub missing: Vec<usize>,
}

pub enum Values<'d> {
    Constant(f64),
    Numbers(Cow<'d, [f64]>, Extent),
    Levels(Levels),
}

pub struct Levels {
    pub codes: Vec<u32>,
    pub levels: Vec<String>,
    pub request: usize,
    pub agreed: Option<Vec<String>>,
}

impl Levels {
    /// Those that occur in complete rows.
    pub fn present(&self, gaps: &Gaps) -> Vec<String> {
        let mut occurs = vec![false; self.levels.len()];
        for (_, &code) in self.codes.iter().enumerate().filter(|(row, _)| gaps.keeps(*row)) {
            occurs.get_mut(code as usize).into_iter().for_each(|occurs| *occurs = true);
        }
        self.levels.iter().zip(occurs).filter(|own| own.1).map(|own| own.0.clone()).collect()
    }
}

/// Which rows are complete. It is empty until one is not.
pub struct Gaps {
    pub keep: Vec<bool>,
}

impl Gaps {
    pub fn note(&mut self, entry: &Entry, rows: usize, exists: impl Fn(usize) -> bool) {
        self.leave_out(entry.missing.iter().copied().filter(|&row| exists(row)), rows);
    }

    pub fn leave_out(&mut self, incomplete: impl Iterator<Item = usize>, rows: usize) {
        for row in incomplete {
            self.keep.resize(rows, true);
            self.keep[row] = false;
        }
    }

    fn keeps(&self, row: usize) -> bool {
        self.keep.get(row).is_none_or(|&keep| keep)
    }
}

pub fn evaluate<'m, 'd>(
    bindings: &[Binding<'m>],
    table: &mut Table<'d>,
) -> Result<Vec<Entry<'m, 'd>>> {
    let items: Vec<(&Variable, &Item)> =
        bindings.iter().flat_map(|b| b.items.iter().map(|item| (b.variable, item))).collect();
    let stand_ins: Vec<Expr> = (0..table.columns.len()).map(stand_in).collect();
    let request = |expr: &Expr| stand_ins.iter().position(|own| own == expr);
    let mut columns: Vec<Option<Column>> = vec![None; items.len()];
    let mut blanks: Vec<Option<Vec<usize>>> = vec![None; items.len()];
    let cells: Vec<&[f64]> = (table.columns.iter())
        .map(|column| if let Column::Numbers(values) = column { &values[..] } else { &[] })
        .collect();
    for (k, (_, Item { expr, .. })) in items.iter().enumerate() {
        if expr.value().is_none() && request(expr).is_none() {
            let tape = Tape::new(std::slice::from_ref(expr), &[], &stand_ins)?;
            let values = tape.columns(&[], &cells, table.rows).swap_remove(0);
            let sources: Vec<usize> = expr.variables().iter().filter_map(request).collect();
            let is_blank = |row: usize| sources.iter().any(|&source| cells[source][row].is_nan());
            blanks[k] =
                Some((0..table.rows).filter(|&r| values[r].is_nan() && is_blank(r)).collect());
            columns[k] = Some(values.into());
        }
    }
    // The last item that is a whole column takes it without a copy.
    for (k, (_, item)) in items.iter().enumerate() {
        if let Some(column) = request(&item.expr).map(|request| &mut table.columns[request]) {
            let is_last = items[k + 1..].iter().all(|(_, later)| later.expr != item.expr);
            columns[k] = Some(if is_last {
                std::mem::replace(column, vec![].into())
            } else {
                column.clone()
            });
        }
    }
    let entry = |(((variable, item), column), blanks): (((_, &Item), _), Option<Vec<usize>>)| {
        let (values, missing) = match column {
            None => (Values::Constant(item.expr.value().unwrap_or(f64::NAN)), vec![]),
            Some(Column::Text { codes, levels }) => {
                let missing =
                    (0..codes.len()).filter(|&r| codes[r] as usize >= levels.len()).collect();
                (
                    Values::Levels(Levels {
                        codes,
                        levels,
                        request: request(&item.expr).unwrap_or(0),
                        agreed: None,
                    }),
                    missing,
                )
            }
            Some(Column::Numbers(values)) => {
                let extent = Extent::of(&values);
                let rows = 0..if extent.is_finite { 0 } else { values.len() };
                let missing =
                    blanks.unwrap_or_else(|| rows.filter(|&r| values[r].is_nan()).collect());
                (Values::Numbers(values, extent), missing)
            }
        };
        Entry { variable, label: item.label.clone(), values, missing }
    };
    Ok(items.into_iter().zip(columns).zip(blanks).map(entry).collect())
}

impl Entry<'_, '_> {
    /// For a text column, an indicator of each level in the complete rows but the first.
    pub fn indicators(self, gaps: &Gaps) -> Result<Vec<Self>> {
        let Values::Levels(own) = &self.values else { return Ok(vec![self]) };
        let Levels { codes, levels, agreed, .. } = own;
        let present = agreed.clone().unwrap_or_else(|| own.present(gaps));
        let (label, count) = (&self.label, present.len());
        if count > LEVELS {
            let message = format!("`{label}` has {count} levels, and the limit is {LEVELS}");
            return Err(Error::input(message).help("each level but one gets a coefficient"));
        } else if count == 1 {
            let only = &present[0];
            return Err(Error::input(format!("`{label}` is `{only}` in every row that is used")));
        }
        crate::data::VALUES.check(count.saturating_mul(codes.len()), &format!("`{label}`"))?;
        let indicator = |name: &String| {
            let level = levels.iter().position(|own| own == name);
            let values: Vec<f64> =
                codes.iter().map(|&code| f64::from(Some(code as usize) == level)).collect();
            let extent = Extent::of(&values);
            Self {
                variable: self.variable,
                label: format!("{label}={name}"),
                values: Values::Numbers(values.into(), extent),
                missing: self.missing.clone(),
            }
        };
        Ok(present.iter().skip(1).map(indicator).collect())
    }
}

/// Notes the gaps of names that have a `when` condition, and overwrites their cells in the rows where
/// they do not exist with those of a row where they do.
pub fn fill_absent(
    instance: &Instance,
    entries: &mut [(Expr, Entry)],
    gaps: &mut Gaps,
    rows: usize,
) -> Result<()> {
    let mut waiting: Vec<(&Variable, Expr)> = (instance.model.with_role(Role::Observed))
        .filter(|variable| entries.iter().any(|(_, entry)| entry.variable.name == variable.name))
        .filter_map(|variable| Some((variable, instance.scalar(variable.when.as_ref()?))))
        .collect();
    let speaks_of = |condition: &Expr, variable: &Variable| {
        condition.variables().iter().filter_map(Expr::symbol).any(|s| s.name == variable.name)
    };

    while !waiting.is_empty() {
        let is_ready = |own: &(_, Expr)| !waiting.iter().any(|other| speaks_of(&own.1, other.0));
        let Some(next) = waiting.iter().position(is_ready) else {
            return Err(
                Error::input("these conditions depend on each other").at(&waiting[0].0.span)
            );
        };
        let (variable, condition) = waiting.remove(next);
        let exists = holds(&condition, entries, rows)?;
        for (_, entry) in entries.iter().filter(|(_, entry)| entry.variable.name == variable.name) {
            gaps.note(entry, rows, |row| exists[row]);
        }
        let donor = (0..rows).find(|&row| exists[row] && gaps.keeps(row));
        for (leaf, entry) in entries.iter_mut().filter(|(_, e)| e.variable.name == variable.name) {
            if let Values::Numbers(values, extent) = &mut entry.values {
                let filler = donor.map_or(crate::law::typical(leaf.range()), |row| values[row]);
                let cells = values.to_mut().iter_mut().zip(&exists);
                cells.filter(|(_, exists)| !**exists).for_each(|(cell, _)| *cell = filler);
                *extent = Extent::of(values);
            }
        }
    }
    Ok(())
}

fn holds(condition: &Expr, entries: &[(Expr, Entry)], rows: usize) -> Result<Vec<bool>> {
    let (mut names, mut columns, mut condition) = (vec![], vec![], condition.clone());
    for (leaf, entry) in entries {
        match &entry.values {
            Values::Numbers(values, _) => {
                names.push(leaf.clone());
                columns.push(&values[..]);
            }
            Values::Constant(value) => condition = condition.replace(leaf, *value),
            Values::Levels(..) => {}
        }
    }
    let values = Tape::new(&[condition], &[], &names)?.columns(&[], &columns, rows).swap_remove(0);
    Ok(values.into_iter().map(|value| value.abs() > 0.0).collect())
}
