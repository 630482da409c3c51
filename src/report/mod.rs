//! Results in, text out. Each result implements `Display`, and `serde::Serialize` for JSON.

mod check;
mod cross_fit;
mod derivation;
mod document;
mod fit;
mod study;
mod table;
