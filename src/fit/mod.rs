//! A model and data in, estimates out.
