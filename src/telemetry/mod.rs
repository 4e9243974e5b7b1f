//! Counting and tracing calls.

mod otlp;
mod stats;
mod trace;

pub use otlp::{Exporter, Span};
pub use stats::{CallStats, Ending};
pub use trace::TraceContext;
