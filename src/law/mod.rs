//! One law of a model, as weighted rows.

mod mass;

pub use mass::check_mass;
