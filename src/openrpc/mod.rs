//! An OpenRPC document and its references, read into methods and one table of schemas.

mod chains;
mod definitions;
mod dialect;
mod document;
mod files;
mod finding;
mod nearby;
mod position;
mod source;
mod yaml;

pub use definitions::{Definitions, SchemaName, Validator};
pub use document::{Descriptor, Document, Example, Form, Method, ReadError};
pub use finding::{Diagnostic, Finding, Severity};
pub use source::{MAX_DOCUMENT_BYTES, is_document_file};
