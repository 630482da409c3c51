//! Randomised quasi-Monte Carlo points, for laws with too many dimensions for a product rule.

/// One Owen-scrambled Sobol sequence.
#[derive(Clone, Copy, Debug)]
pub struct Sobol {
    pub seed: u32,
}

impl Sobol {
    /// The most points in one sequence.
    pub const LENGTH: usize = 1 << 16;

    /// A coordinate of a point, strictly between 0 and 1.
    pub fn coordinate(self, point: usize, dimension: usize) -> f64 {
        let table = sobol_burley::NUM_DIMENSIONS;
        let (dimension, lap) = (dimension as u32 % table, dimension as u32 / table);
        let seed = self.seed.wrapping_add(lap.wrapping_mul(0x9e37_79b9));
        // The crate gives 23 bits; this is the middle of that cell.
        f64::from(sobol_burley::sample(point as u32, dimension, seed)) + 0.5_f64.powi(24)
    }
}
