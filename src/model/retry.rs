//! When a request to a model is made again. The rules are those of the APIs' official SDKs.

use std::time::{Duration, SystemTime};

use hyper::{HeaderMap, StatusCode};

use crate::net::Fault;

const MAX_RETRIES: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(500);

/// An endpoint that asks for a longer pause is not tried again.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_mins(2);

/// How long to pause before the next try, after `retries` earlier ones. `None` if there is to be none.
pub fn pause_after(fault: &Fault, headers: &HeaderMap, retries: u32) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let may_pass = match (header("x-should-retry"), fault) {
        (Some("true"), _) => true,
        (Some("false"), _) => false,
        (_, Fault::Status(status, _)) => {
            let passing = [
                StatusCode::REQUEST_TIMEOUT,
                StatusCode::CONFLICT,
                StatusCode::TOO_MANY_REQUESTS,
            ];
            passing.contains(status) || status.is_server_error()
        }
        (_, fault) => fault.is_outage(),
    };
    if !may_pass || retries >= MAX_RETRIES {
        return None;
    }
    let seconds = |name: &str, unit: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok()
    };
    let until_date = || {
        httpdate::parse_http_date(header("retry-after")?)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    let asked = seconds("retry-after-ms", 0.001)
        .or_else(|| seconds("retry-after", 1.0))
        .or_else(until_date);
    match asked {
        Some(asked) => (asked <= LONGEST_ASKED_PAUSE).then_some(asked),
        None => {
            // Up to a quarter less, so that plays which failed together do not come back together.
            let jitter = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 4.0;
            Some((FIRST_PAUSE * 2_u32.pow(retries)).mul_f64(1.0 - jitter))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pause(status: u16, header: (&'static str, &str), retries: u32) -> Option<u128> {
        let headers =
            HeaderMap::from_iter([(header.0.parse().unwrap(), header.1.parse().unwrap())]);
        let fault = Fault::Status(StatusCode::from_u16(status).unwrap(), String::new());
        pause_after(&fault, &headers, retries).map(|pause| pause.as_millis())
    }

    #[test]
    fn the_endpoint_says_whether_and_when() {
        assert_eq!(pause(429, ("retry-after-ms", "250"), 0), Some(250));
        assert_eq!(pause(409, ("retry-after", "1.5"), 1), Some(1500));
        assert_eq!(pause(429, ("retry-after", "121"), 0), None);
        assert_eq!(
            pause(429, ("retry-after", "Fri, 31 Dec 2100 23:59:59 GMT"), 0),
            None
        );
        assert_eq!(pause(500, ("x-should-retry", "false"), 0), None);
        assert!(pause(400, ("x-should-retry", "true"), 0).is_some());
    }

    #[test]
    fn otherwise_the_pause_doubles_for_two_retries() {
        let plain = ("retry-after", "soon");
        assert!((375..=500).contains(&pause(408, plain, 0).unwrap()));
        assert!((750..=1000).contains(&pause(529, plain, 1).unwrap()));
        assert_eq!(pause(500, plain, 2), None);
        assert_eq!(pause(401, plain, 0), None);
    }
}
