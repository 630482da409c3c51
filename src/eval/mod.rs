//! Scalar graphs and rows of numbers in, values out.
//!
//! A [`Program`] runs one row at a time in any number type, which gives the dual-number route. A
//! [`Tape`] runs the same steps over blocks of rows in vector registers. Inputs are either
//! *uniform*, the same for every row, or *columns*; whatever depends on uniform inputs alone is
//! computed once.

mod anchor;
mod dual;
mod inner;
mod line;
mod lowering;
mod program;
mod roots;
mod tape;
mod vector;

pub use anchor::{Anchored, anchor};
pub use dual::{gradient_columns, hessian};
pub use line::{Blueprint, Line, LineState, Resolution, Weighted};
pub use program::{Program, evaluate};
pub use tape::{BLOCK, Machine, Tape};
