//! A caller who can lend any column in; a source that asks for only those that are read out.

use std::sync::OnceLock;

use super::collect::{Scan, Source};
use super::table::Column;
use super::{Data, memory};
use crate::diagnostic::{Error, Result};

pub(crate) enum Lent {
    Numbers(Box<dyn AsRef<[f64]> + Send + Sync>),
    /// Read as the cells of a file would be.
    Text(Column<'static>),
    /// Levels that are taken as they stand, in their order.
    Categories(Column<'static>),
}

struct Lender<F> {
    rows: usize,
    names: Vec<String>,
    columns: Vec<OnceLock<Lent>>,
    fetch: F,
}

impl Lent {
    fn length(&self) -> usize {
        match self {
            Self::Numbers(values) => (**values).as_ref().len(),
            Self::Text(column) | Self::Categories(column) => memory::length(column),
        }
    }
}

impl Data<'static> {
    /// `fetch` is given the places of some columns, and returns these in the same order.
    pub(crate) fn lent(
        names: Vec<String>,
        rows: usize,
        fetch: impl Fn(Vec<usize>) -> Vec<Lent> + Send + Sync + 'static,
    ) -> Result<Self> {
        let columns = names.iter().map(|_| OnceLock::new()).collect();
        Self::new(
            "the data".into(),
            names.clone(),
            Box::new(Lender { rows, names, columns, fetch }),
        )
    }
}

impl<F: Fn(Vec<usize>) -> Vec<Lent> + Send + Sync> Source for Lender<F> {
    fn prepare(&self, mut columns: Vec<usize>) -> Result<()> {
        columns.retain(|&column| self.columns[column].get().is_none());
        columns.sort_unstable();
        columns.dedup();
        let fetched = if columns.is_empty() { vec![] } else { (self.fetch)(columns.clone()) };
        for (column, lent) in columns.into_iter().zip(fetched) {
            let (name, length, rows) = (&self.names[column], lent.length(), self.rows);
            if length != rows {
                let message =
                    format!("column `{name}` has {length} rows, but the data have {rows}");
                return Err(Error::input(message));
            }
            _ = self.columns[column].set(lent);
        }
        Ok(())
    }

    fn scan(&self, scan: &mut Scan) -> Result<()> {
        scan.reserve(self.rows, "the data")?;
        scan.rows = self.rows;
        for (column, cells) in &mut scan.collectors {
            match self.columns[*column].get() {
                Some(Lent::Numbers(values)) => memory::push(&(**values).as_ref().into(), cells),
                Some(Lent::Text(column) | Lent::Categories(column)) => memory::push(column, cells),
                None => return Err(Error::input(format!("`{}` is not lent", self.names[*column]))),
            }
        }
        Ok(())
    }

    fn borrow(&self, column: usize) -> Option<&[f64]> {
        match self.columns[column].get()? {
            Lent::Numbers(values) => Some((**values).as_ref()),
            _ => None,
        }
    }

    fn categories(&self, column: usize) -> Option<Column<'static>> {
        match self.columns[column].get()? {
            Lent::Categories(column) => Some(column.clone()),
            _ => None,
        }
    }
}
