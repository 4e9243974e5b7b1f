//! The services inside the gateway.

mod methods;
pub mod router;
