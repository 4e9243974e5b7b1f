//! W3C trace context.

use hyper::header::{HeaderMap, HeaderName, HeaderValue};

/// The most of `tracestate` that the standard asks to be passed on.
const MAX_STATE_BYTES: usize = 512;

/// The place of a call in a trace.
#[derive(Clone)]
pub struct TraceContext {
    pub(super) trace: u128,
    pub(super) span: u64,
    pub(super) flags: u8,
    pub(super) state: Option<HeaderValue>,
}

impl TraceContext {
    const PARENT: HeaderName = HeaderName::from_static("traceparent");
    const STATE: HeaderName = HeaderName::from_static("tracestate");

    /// `None` if `parent` is not valid. A `state` that is no header's value is left out.
    pub fn parse(parent: &str, state: Option<&str>) -> Option<Self> {
        let mut fields = parent.trim().split('-');
        let mut field = |digits: usize| {
            let is_hex = |text: &&str| {
                text.len() == digits
                    && text
                        .bytes()
                        .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
            };
            u128::from_str_radix(fields.next().filter(is_hex)?, 16).ok()
        };
        let version = field(2)?;
        let trace = field(32)?;
        let span = field(16)? as u64;
        let flags = field(2)? as u8;
        // A later version may have more fields.
        let is_valid =
            version != 0xff && trace != 0 && span != 0 && (version > 0 || fields.next().is_none());
        let state =
            state.filter(|state| (1..=MAX_STATE_BYTES).contains(&state.len()) && state.is_ascii());
        is_valid.then(|| Self {
            trace,
            span,
            flags,
            state: state.and_then(|state| HeaderValue::from_str(state).ok()),
        })
    }

    /// The context that a request's headers carry.
    pub fn in_headers(headers: &HeaderMap) -> Option<Self> {
        let parent = headers.get(Self::PARENT)?.to_str().ok()?;
        let states = Vec::from_iter(
            headers
                .get_all(Self::STATE)
                .into_iter()
                .filter_map(|state| state.to_str().ok()),
        );
        Self::parse(parent, Some(&states.join(",")))
    }

    /// The id of the whole trace.
    pub fn id(&self) -> String {
        format!("{:032x}", self.trace)
    }

    /// The headers that pass it on.
    pub fn headers(&self) -> HeaderMap {
        let parent = HeaderValue::try_from(format!(
            "00-{:032x}-{:016x}-{:02x}",
            self.trace, self.span, self.flags
        ));
        let headers = [
            (Self::PARENT, parent.ok()),
            (Self::STATE, self.state.clone()),
        ];
        headers
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect()
    }
}
