//! Text that starts with a plain decimal such as `-0.4969` in; the nearest `f64` out.
//!
//! This is a shortcut past the general parser, whose branches on the sign and the number of digits
//! are mispredicted on real data. It declines whatever it cannot round with certainty.

/// Any number of this many digits fits in a `u64`.
const MOST_DIGITS: usize = 19;

/// For each `k`, `10^k`, then `r` with its top bit set and `e` with `r <= 2^e / 10^k <= r + 1`.
const POWERS: [(u64, u64, u32); MOST_DIGITS] = {
    let mut table = [(1, 1 << 63, 63); MOST_DIGITS];
    let mut k = 1;
    while k < MOST_DIGITS {
        let power = 10u64.pow(k as u32);
        let exponent = 64 + power.ilog2();
        table[k] = (power, ((1u128 << exponent) / power as u128) as u64, exponent);
        k += 1;
    }
    table
};

/// The value and the length of the digits at the start of eight bytes.
#[inline]
fn digits(text: &[u8]) -> Option<(u64, usize)> {
    const ONES: u64 = u64::MAX / 255;
    let word = u64::from_le_bytes(*text.first_chunk()?) ^ (ONES * 0x30);
    let others = (word.wrapping_add(ONES * 0x76) | word) & (ONES << 7);
    let count = others.trailing_zeros() / 8;
    // Two half shifts clear all 64 bits without a branch. Then neighbours join in twos, fours
    // and eights.
    let word = word << (32 - 4 * count) << (32 - 4 * count);
    let word = (word.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let word = (word.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some((word.wrapping_mul(10_000 << 32 | 1) >> 32, count as usize))
}

/// The value and length of `-?[0-9]+(\.[0-9]*)?` at the start of `text`. The caller checks that
/// the field ends there.
#[inline]
pub(super) fn parse(text: &[u8]) -> Option<(f64, usize)> {
    let text: &[u8; 48] = text.first_chunk()?;
    let sign = usize::from(text[0] == b'-');
    let (mut mantissa, mut end) = (0, sign);
    while text[end].is_ascii_digit() && end < MOST_DIGITS {
        mantissa = mantissa * 10 + u64::from(text[end] - b'0');
        end += 1;
    }
    let (whole, mut decimals) = (end - sign, 0);
    if text[end] == b'.' {
        let fraction = &text[end + 1..];
        let mut append = |(value, count): (u64, usize)| {
            mantissa = mantissa.wrapping_mul(POWERS[count].0).wrapping_add(value);
            decimals += count;
            count
        };
        if append(digits(fraction)?) == 8 {
            let full = append(digits(&fraction[8..])?) == 8;
            append(std::hint::select_unpredictable(full, digits(&fraction[16..])?, (0, 0)));
        }
        end += 1 + decimals;
    }
    if whole == 0 || whole + decimals > MOST_DIGITS {
        return None;
    }
    Some((f64::from_bits(round(mantissa, decimals)? | (sign as u64) << 63), end))
}

/// The bits of the float nearest to `mantissa / 10^decimals`, by the method of Eisel and Lemire.
#[inline]
fn round(mantissa: u64, decimals: usize) -> Option<u64> {
    let (_, reciprocal, exponent) = POWERS[decimals];
    let zeros = (mantissa | 1).leading_zeros();
    // The true product lies in `high..high + 2`, and `high` has 63 or 64 bits.
    let high = ((u128::from(mantissa << zeros) * u128::from(reciprocal)) >> 64) as u64;
    let dropped = 10 + (high >> 63) as u32;
    let half = 1 << (dropped - 1);
    if (high & (2 * half - 1)).wrapping_sub(half - 1) < 2 {
        return None;
    }
    // The leading bit, and any carry from rounding up, add into the exponent.
    let significand = ((high >> (dropped - 1)) + 1) >> 1;
    let biased = 1023 + 51 + 64 + dropped - exponent - zeros;
    Some(std::hint::select_unpredictable(mantissa == 0, 0, (u64::from(biased) << 52) + significand))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn agrees_with_the_standard_parser() {
        let mut state = 1u64;
        let mut accepted = 0;
        for case in 0..200_000u64 {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let mantissa = match case % 4 {
                // Around powers of two, where ties and carries are.
                0 => (1u64 << (state >> 58)).wrapping_add(state >> 20 & 7).saturating_sub(4),
                1 => state >> (state >> 58),
                _ => state >> (state >> 20 & 15),
            };
            let mut text = format!("{mantissa:0width$}", width = (state >> 30) as usize % 21);
            let point = 1 + (state >> 40) as usize % (text.len() + 1);
            if point <= text.len() {
                text.insert(point, '.');
            }
            text.insert_str(0, if state >> 50 & 1 == 0 { "-" } else { "" });
            if let Some((value, length)) = parse(format!("{text},{:1<48}", "").as_bytes())
                && length == text.len()
            {
                assert_eq!(value.to_bits(), text.parse::<f64>().unwrap().to_bits(), "{text}");
                accepted += 1;
            }
        }
        assert!(accepted > 150_000, "{accepted}");
    }
}
