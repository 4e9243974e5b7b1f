//! Outgoing connections: dialing, TLS, and HTTP/1.1 with its pool.

mod client;
mod connection;
mod dial;
mod download;
mod failure;
mod masking;
mod pool;
mod relay;
mod secrets;
mod trust;

pub use client::{FieldName, HttpClient, HttpRequest, HttpResponse, with_credentials};
pub use connection::Head;
pub use dial::{CONNECT_TIMEOUT, Target};
pub use download::{DOWNLOAD_TIMEOUT, download, within};
pub use failure::{Delivery, Failure, Fault, Tracker};
pub use masking::Masker;
pub use relay::{Relay, Relayed};
pub use secrets::Secrets;
pub use trust::Trust;
