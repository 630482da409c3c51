//! Exact algebra on graphs.
