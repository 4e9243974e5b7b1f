//! Helpers that every layer shares, and that know nothing of the gateway.

pub mod budget;
pub mod file;
pub mod inputs;
pub mod rewrite;
pub mod sync;
pub mod text;
