//! The bounds on what clients and backends may cost, and the quantities in which they are written.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use super::Interval;
use super::ValueError;
use super::values::string_setting;

string_setting!(Rate);

/// Bounds on what clients send, and on how long they take.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The size of one message. The default is `16MiB`.
    pub request: Size,
    /// The size of all large messages that are being received at once. The default is `512MiB`.
    pub uploads: Size,
    /// How deep arguments may nest. The default, and the most, is 128.
    pub depth: Count<1, 128>,
    /// The messages in one batch. The default is 100.
    pub batch: Count<1, 100_000>,
    /// Open connections. The default is 32768.
    pub connections: Count<1, 10_000_000>,
    /// Open streams of notifications and of HTTP+SSE. The default is 16384.
    pub streams: Count<1, 10_000_000>,
    /// The size of all results that are kept for one caller, since they were over `result_budget`. The default is `256MiB`.
    pub result_quota: Size,
    /// How long such a result is kept. The default is `1h`.
    pub result_ttl: Interval,
    /// The time to send a request's headers. The default is `30s`.
    pub header_timeout: Interval,
    /// The time to send a request's body. The default is `60s`.
    pub body_timeout: Interval,
    /// How long a client may take in nothing of a response. The default is `30s`.
    pub write_timeout: Interval,
    /// How long a client's idle connection is kept. The default is `120s`.
    pub keep_alive: Interval,
    /// How long the gateway serves on after SIGTERM, with `/ready` failing. The default is not at all.
    pub shutdown_delay: Option<Interval>,
    /// How long calls in flight may take to finish after that. The default is `25s`.
    pub shutdown_timeout: Interval,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request: Size(16 << 20),
            uploads: Size(512 << 20),
            depth: Count(128),
            batch: Count(100),
            connections: Count(32_768),
            streams: Count(16_384),
            result_quota: Size(256 << 20),
            result_ttl: Interval::seconds(3600),
            header_timeout: Interval::seconds(30),
            body_timeout: Interval::seconds(60),
            write_timeout: Interval::seconds(30),
            keep_alive: Interval::seconds(120),
            shutdown_delay: None,
            shutdown_timeout: Interval::seconds(25),
        }
    }
}

/// When calls stop going to a replica that keeps failing.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BreakerSettings {
    /// The transport failures in a row that open it. The default is 5, and 0 turns it off.
    pub failures: Count<0, 1_000_000>,
    /// The time between trial calls while it is open. The default is `2s`.
    pub pause: Interval,
}

impl Default for BreakerSettings {
    fn default() -> Self {
        Self {
            failures: Count(5),
            pause: Interval::seconds(2),
        }
    }
}

/// A whole number within bounds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Count<const MIN: usize, const MAX: usize>(pub usize);

impl<'de, const MIN: usize, const MAX: usize> Deserialize<'de> for Count<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let count = deserializer
            .deserialize_any(Written)
            .ok()
            .and_then(|text| text.parse().ok());
        count
            .filter(|count| (MIN..=MAX).contains(count))
            .map(Self)
            .ok_or_else(|| {
                de::Error::custom(format!("expected a whole number from {MIN} to {MAX}"))
            })
    }
}

impl<const MIN: usize, const MAX: usize> JsonSchema for Count<MIN, MAX> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Count".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["integer", "string"], "minimum": MIN, "maximum": MAX})
    }
}

/// A number of bytes, bare or with a unit, such as `16MiB`.
#[derive(Debug, Clone, Copy, PartialEq, JsonSchema)]
#[schemars(inline)]
pub struct Size(#[schemars(with = "Count<1, { Size::MAX }>")] pub usize);

impl Size {
    /// The largest that can be written.
    pub const MAX: usize = 2 << 30;

    fn parse(text: &str) -> Option<usize> {
        let (digits, unit) = text.split_at(
            text.find(|c: char| !c.is_ascii_digit())
                .unwrap_or(text.len()),
        );
        let unit = match unit.trim().to_ascii_lowercase().as_str() {
            "" | "b" => 1,
            "kb" => 1_000,
            "mb" => 1_000_000,
            "gb" => 1_000_000_000,
            "kib" => 1 << 10,
            "mib" => 1 << 20,
            "gib" => 1 << 30,
            _ => return None,
        };
        digits.parse::<usize>().ok()?.checked_mul(unit)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let size = deserializer
            .deserialize_any(Written)
            .ok()
            .and_then(|text| Self::parse(&text));
        size.filter(|size| (1..=Self::MAX).contains(size))
            .map(Self)
            .ok_or_else(|| {
                de::Error::custom(r#"expected a size from 1 to "2GiB", such as "16MiB""#)
            })
    }
}

/// The size of the largest result that an MCP client is sent whole, such as `40kB`, or `off`.
#[derive(Debug, Clone, Copy, PartialEq, JsonSchema)]
#[schemars(with = "Size", inline)]
pub enum ResultBudget {
    /// This many bytes of JSON.
    Bytes(usize),
    /// Any size.
    Off,
}

impl Default for ResultBudget {
    fn default() -> Self {
        Self::Bytes(40_000)
    }
}

impl ResultBudget {
    /// Whether a result can be over it.
    pub fn is_on(self) -> bool {
        self != Self::Off
    }
}

impl<'de> Deserialize<'de> for ResultBudget {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = deserializer.deserialize_any(Written).unwrap_or_default();
        match Size::parse(&text) {
            Some(size @ 1000..=Size::MAX) => Ok(Self::Bytes(size)),
            _ if text.eq_ignore_ascii_case("off") => Ok(Self::Off),
            _ => Err(de::Error::custom(
                r#"expected "off", or a size from "1kB" to "2GiB""#,
            )),
        }
    }
}

/// Takes a number or a string, since a variable can stand only in a string.
struct Written;

impl de::Visitor<'_> for Written {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number or a string")
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.trim().into())
    }
}

/// Calls in a period, such as `100/s`, `600/m` or `50/10s`. A whole period's calls may come at once.
#[derive(Debug, Clone, Copy, PartialEq, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct Rate {
    /// At least 1.
    pub calls: u32,
    /// At most a day.
    pub period: Duration,
}

impl FromStr for Rate {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let parse = || {
            let (calls, period) = text.split_once('/')?;
            let period = period.trim();
            let period = humantime::parse_duration(period)
                .or_else(|_| humantime::parse_duration(&format!("1{period}")))
                .ok()
                .filter(|period| Interval::RANGE.contains(period))?;
            Some(Self {
                calls: calls.trim().parse().ok().filter(|calls| *calls > 0)?,
                period,
            })
        };
        parse().ok_or_else(|| {
            r#"expected calls in a period of up to a day, such as "100/s" or "600/m""#.into()
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} in {}",
            self.calls,
            humantime::format_duration(self.period)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_rates_are_read_as_people_write_them() {
        assert_eq!(
            ["7", "16MiB", "2 kb"].map(Size::parse),
            [Some(7), Some(16 << 20), Some(2000)]
        );
        assert_eq!(
            ["", "-1", "1.5MiB", "1M", "99999999999999999GiB"].map(Size::parse),
            [None; 5]
        );
        for (text, rate) in [
            ("100/s", "100 in 1s"),
            ("6 / min", "6 in 1m"),
            ("50/10s", "50 in 10s"),
        ] {
            assert_eq!(text.parse::<Rate>().unwrap().to_string(), rate);
        }
        assert!(
            ["100", "0/s", "1/", "1/0s", "1/week"]
                .iter()
                .all(|text| text.parse::<Rate>().is_err())
        );
    }
}
