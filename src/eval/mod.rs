//! Scalar graphs and rows of numbers in, values out.
//!
//! A [`Program`] runs one row at a time in any number type, which gives the dual-number route. A
//! [`Tape`] runs the same steps over blocks of rows in vector registers. Inputs are either
//! *uniform*, the same for every row, or *columns*; whatever depends on uniform inputs alone is
//! computed once.

mod anchor;
mod batch;
mod bell;
mod continuity;
mod dual;
mod fusion;
mod gram;
mod inner;
mod line;
mod lowering;
mod panels;
#[cfg(test)]
mod primitive_tests;
mod program;
mod reduce;
mod roots;
mod scaling;
mod special;
mod system;
mod tape;
mod vector;

pub use anchor::{Anchored, anchor};
pub use continuity::{integrands, is_test, real_jumps};
pub use dual::{gradient_columns, hessian, value_and_gradient};
pub use gram::accumulate;
pub use line::{Blueprint, Line, LineState, Resolution, Weighted};
pub use program::{Program, evaluate};
pub use reduce::{Elsewhere, Inputs, Kept, Product, Reducer, Rows};
pub use system::{Block, Summand, System, channels, differentiators, gradient};
pub use tape::{BLOCK, Tape};
