//! Roots and optima.
