//! What a service inside the gateway implements.

use futures_util::future::BoxFuture;

use crate::jsonrpc::Outcome;

use super::Request;

/// A service that runs in this process. It takes no place and has no deadline, so the calls that it makes
/// itself cannot starve. Dropping a call's future cancels it.
pub trait Builtin: Send + Sync {
    /// Runs a request whose params are valid and by name.
    fn call(&self, request: &Request<'_>) -> BoxFuture<'static, Outcome>;
}
