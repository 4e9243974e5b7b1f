//! The services inside the gateway.

pub mod agent;
pub mod gateway;
mod methods;
pub mod router;
pub mod workspace;
mod world;
