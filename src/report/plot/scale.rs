//! Values in; an axis that holds them, with round ticks, out.

use crate::diagnostic::significant;

#[derive(Clone)]
pub struct Scale {
    pub low: f64,
    pub high: f64,
    pub label: String,
    pub ticks: Vec<(f64, String)>,
}

/// The least and the greatest of the finite values.
pub fn extent(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let finite = values.into_iter().filter(|x| x.is_finite());
    finite.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], x| [low.min(x), high.max(x)])
}

impl Scale {
    /// From the least of `values` to the greatest, with a `margin` that is a share of that.
    pub fn over(label: &str, values: impl IntoIterator<Item = f64>, margin: f64) -> Self {
        let [low, high] = match extent(values) {
            [low, high] if low > high => [0.0, 1.0],
            [low, high] if high - low <= 1e-12 * high.abs() || high - low < 1e-300 => {
                let room = if high.abs() < 1e-290 { 1.0 } else { high.abs() / 10.0 };
                [low - room, high + room]
            }
            [low, high] => [low - margin * (high - low), high + margin * (high - low)],
        };
        Self { low, high, label: label.into(), ticks: vec![] }.with_ticks(6.0)
    }

    /// With at most `most` steps between ticks, each 1, 2 or 5 times a power of ten.
    pub fn with_ticks(self, most: f64) -> Self {
        let least = (self.high - self.low) / most;
        let unit = 10_f64.powf(least.log10().floor());
        let step =
            unit * [1.0, 2.0, 5.0].into_iter().find(|k| k * unit >= least * 0.999).unwrap_or(10.0);
        let (first, last) = ((self.low / step - 1e-9).ceil(), (self.high / step + 1e-9).floor());
        let places = (-(step.log10() + 1e-9).floor()).max(0.0) as usize;
        let tick = |k: i64| {
            let value = k as f64 * step;
            let text = match k {
                0 => "0".into(),
                _ if places <= 4 && value.abs() < 1e7 => format!("{value:.places$}"),
                _ => significant(value, 14),
            };
            (value, text.replace('-', "−"))
        };
        Self { ticks: (first as i64..=last as i64).take(12).map(tick).collect(), ..self }
    }

    /// For values that are whole numbers.
    pub fn whole(mut self) -> Self {
        self.ticks.retain(|tick| (tick.0 - tick.0.round()).abs() < 1e-6);
        self.ticks.iter_mut().for_each(|tick| tick.1 = tick.1.trim_end_matches(".0").into());
        self
    }

    /// For heights whose unit means nothing to a reader.
    pub fn bare(self) -> Self {
        Self { ticks: vec![], ..self }
    }

    pub fn share(&self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }

    /// The characters in the longest tick.
    pub fn widest(&self) -> usize {
        self.ticks.iter().map(|tick| tick.1.chars().count()).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::Scale;

    fn ticks(low: f64, high: f64) -> Vec<String> {
        Scale::over("", [low, high], 0.0).ticks.into_iter().map(|tick| tick.1).collect()
    }

    #[test]
    fn ticks_are_round_and_distinct_at_any_size() {
        assert_eq!(ticks(-0.3, 0.3), ["−0.3", "−0.2", "−0.1", "0", "0.1", "0.2", "0.3"]);
        assert_eq!(ticks(1987.0, 2013.0), ["1990", "1995", "2000", "2005", "2010"]);
        assert_eq!(ticks(0.0, 7e-9), ["0", "2e−9", "4e−9", "6e−9"]);
        for power in -200..200 {
            for (low, high) in [(0.0, 1.3), (-7.1, 0.2), (1.0, 1.000_001), (5.0, 5.0)] {
                let mut found = ticks(low * 10_f64.powi(power), high * 10_f64.powi(power));
                let count = found.len();
                found.dedup();
                assert!((2..=7).contains(&count) && found.len() == count, "{found:?}");
            }
        }
    }
}
