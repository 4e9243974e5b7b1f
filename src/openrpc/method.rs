//! The parts of a method that a tool is made from.

use std::sync::Arc;

use super::definitions::SchemaName;
use super::finding::Location;
use super::members::Hidden;

/// One method. Absent prose is empty.
#[derive(Clone)]
pub struct Method {
    /// The name that the backend knows.
    pub name: String,
    /// Where it is written.
    pub location: Location,
    /// The short text.
    pub summary: String,
    /// The long text.
    pub description: String,
    /// The params, in order.
    pub params: Vec<Descriptor>,
    /// The result.
    pub result: Option<Descriptor>,
    /// `paramStructure`, unless that is absent or `either`.
    pub form: Option<Form>,
    /// Each documented error, as its code and message.
    pub errors: Vec<String>,
    /// The first few examples that are small enough to show.
    pub examples: Vec<Example>,
    /// Whether it is deprecated.
    pub is_deprecated: bool,
    /// `x-read-only`.
    pub is_read_only: bool,
}

/// The form in which params are sent.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    /// An object.
    ByName,
    /// A list.
    ByPosition,
}

impl std::fmt::Display for Form {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::ByName { "by name" } else { "by position" })
    }
}

/// A param or a result.
#[derive(Clone)]
pub struct Descriptor {
    /// Its name.
    pub name: String,
    /// Its description, or else its summary.
    pub description: Arc<str>,
    /// Its schema.
    pub schema: SchemaName,
    /// The members that have been taken out of that schema.
    pub hidden: Option<Box<Hidden>>,
    /// Whether it must be given.
    pub is_required: bool,
    /// Whether it is deprecated.
    pub is_deprecated: bool,
}

/// The params of an example, each with its name, if it has one, and its JSON text.
pub type Example = Vec<(String, Arc<str>)>;
