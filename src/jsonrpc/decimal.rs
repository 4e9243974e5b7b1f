//! Exact arithmetic on JSON numbers as they are written. An exponent is never multiplied out, so `1e-9999` costs
//! what `1e-9` does.

use std::cmp::Ordering;
use std::io::Write;

use num_bigint::BigUint;

/// No exponent counts for more than this, which is past any that `check` lets through.
const MAX_EXPONENT: i64 = 10_i64.pow(17);

/// The value `0.DIGITS × 10^point`, where the digits neither begin nor end with 0. Zero has none.
#[derive(Clone, Copy)]
pub struct Decimal<'a> {
    is_negative: bool,
    /// The digits that are written before the decimal point, and those after it.
    digits: [&'a str; 2],
    point: i64,
}

impl<'a> Decimal<'a> {
    /// The value of a JSON number.
    pub fn of(number: &'a str) -> Self {
        let unsigned = number.strip_prefix('-').unwrap_or(number);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, exponent) = split_digits(rest.strip_prefix('.').unwrap_or(rest));
        let whole = whole.trim_start_matches('0');
        let significant = if whole.is_empty() {
            fraction.trim_start_matches('0')
        } else {
            fraction
        };
        let point = whole.len() as i64 - (fraction.len() - significant.len()) as i64;
        let digits = match significant.trim_end_matches('0') {
            "" => [whole.trim_end_matches('0'), ""],
            fraction => [whole, fraction],
        };
        let is_zero = digits.iter().all(|part| part.is_empty());
        Self {
            is_negative: !is_zero && unsigned.len() < number.len(),
            digits,
            point: if is_zero {
                0
            } else {
                point + exponent_in(exponent)
            },
        }
    }

    /// Whether it has no fraction.
    pub fn is_integer(self) -> bool {
        self.exponent() >= 0
    }

    /// Whether it is a whole number of times `step`.
    pub fn is_multiple_of(self, step: Self) -> bool {
        if self.sign() == 0 || step.sign() == 0 {
            return self.sign() == 0;
        }
        // The digits do not end with 0, so no power of ten divides them.
        let Ok(shift) = u64::try_from(self.exponent() - step.exponent()) else {
            return false;
        };
        // The step has fewer factors 2 or 5 than it has bits, so further tens change nothing.
        let divisor = step.mantissa();
        let tens = BigUint::from(10_u8).pow(shift.min(divisor.bits()) as u32);
        (self.mantissa() * tens) % divisor == BigUint::ZERO
    }

    /// Appends the one spelling of its value, as `105e-1` for both `10.50` and `1.05e1`.
    pub fn push_canonical(self, out: &mut Vec<u8>) {
        if self.sign() == 0 {
            return out.push(b'0');
        }
        out.extend(self.is_negative.then_some(b'-'));
        out.extend(self.all_digits());
        let _cannot_fail = write!(out, "e{:+}", self.exponent());
    }

    /// The power of ten by which its digits, read as an integer, are multiplied.
    fn exponent(self) -> i64 {
        self.point - (self.digits[0].len() + self.digits[1].len()) as i64
    }

    fn mantissa(self) -> BigUint {
        BigUint::parse_bytes(self.digits.concat().as_bytes(), 10).unwrap_or_default()
    }

    fn all_digits(self) -> impl Iterator<Item = u8> + 'a {
        self.digits[0].bytes().chain(self.digits[1].bytes())
    }

    fn sign(self) -> i8 {
        match self.digits {
            ["", ""] => 0,
            _ if self.is_negative => -1,
            _ => 1,
        }
    }
}

impl Ord for Decimal<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sign().cmp(&other.sign()).then_with(|| {
            let by_digits = || self.all_digits().cmp(other.all_digits());
            let by_size = self.point.cmp(&other.point).then_with(by_digits);
            if self.is_negative {
                by_size.reverse()
            } else {
                by_size
            }
        })
    }
}

impl PartialOrd for Decimal<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal<'_> {}

/// The digits at the start of `text`, and the rest.
fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The value of an exponent such as `e-7`, or 0 for none.
fn exponent_in(text: &str) -> i64 {
    let add = |sum: i64, digit: u8| MAX_EXPONENT.min(10 * sum + i64::from(digit - b'0'));
    let size = text.bytes().filter(u8::is_ascii_digit).fold(0, add);
    if text.as_bytes().get(1) == Some(&b'-') {
        -size
    } else {
        size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A number in one of its many spellings, and its value in millionths.
    fn spelt(random: &mut fastrand::Rng) -> (String, i128) {
        let digits = random.u64(..300) * 10_u64.pow(random.u32(..3));
        let places = random.u32(..4);
        let exponent = random.i32(-3..4);
        let unit = 10_u64.pow(places);
        let mut text = (digits / unit).to_string();
        if places > 0 {
            text += &format!(".{:0width$}", digits % unit, width = places as usize);
        }
        if exponent != 0 {
            text += &format!("E{exponent:+}");
        }
        let value = i128::from(digits) * 10_i128.pow((6 + exponent) as u32 - places);
        if random.bool() {
            (text, value)
        } else {
            (format!("-{text}"), -value)
        }
    }

    #[test]
    fn it_agrees_with_integer_arithmetic() {
        let mut random = fastrand::Rng::with_seed(1);
        let canonical = |number: Decimal<'_>| {
            let mut text = Vec::new();
            number.push_canonical(&mut text);
            text
        };
        for _ in 0..50_000 {
            let (a, x) = spelt(&mut random);
            let (b, y) = spelt(&mut random);
            let [one, other] = [&a, &b].map(|text| Decimal::of(text));
            assert_eq!(one.cmp(&other), x.cmp(&y), "{a} {b}");
            assert_eq!(one.is_integer(), x % 1_000_000 == 0, "{a}");
            assert_eq!(canonical(one) == canonical(other), x == y, "{a} {b}");
            if y != 0 {
                assert_eq!(one.is_multiple_of(other), x % y == 0, "{a} {b}");
            }
        }
    }

    #[test]
    fn huge_exponents_are_exact() {
        let of = Decimal::of;
        assert!(of("0") < of("1e-999999999999") && of("1e-999999999999") < of("1e-999999999998"));
        assert!(of("1e999999999999").is_integer() && !of("1e-999999999999").is_integer());
        assert!(of("1e999999999999").is_multiple_of(of("1024")));
        assert!(!of("1e999999999999").is_multiple_of(of("3")));
    }
}
