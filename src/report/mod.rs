//! Results in, text out. Each result implements `Display`, and `serde::Serialize` for JSON, and
//! `page` makes HTML of the same cells and formulas.

mod check;
mod cross_fit;
mod derivation;
mod document;
mod escape;
mod fit;
mod page;
mod plot;
mod study;
mod table;

pub use page::Report;
