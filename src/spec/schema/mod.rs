//! JSON Schemas of any draft, read into one table and one dialect.

mod chains;
pub mod definitions;
pub mod dialect;
