//! The services inside the gateway.

pub mod agent;
mod error;
pub mod gateway;
mod methods;
pub mod router;
mod scope;
pub mod workspace;

pub use error::MethodError;
pub use methods::{BuiltinService, Raw};
