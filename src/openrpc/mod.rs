//! An OpenRPC document and its references, read into methods and one table of schemas.

mod chains;
mod definitions;
mod dialect;
mod document;
mod export;
mod files;
mod finding;
mod members;
mod method;
mod nearby;
mod position;
mod reader;
mod source;
mod yaml;

pub use definitions::{Definitions, SchemaName, Validator};
pub use document::{Document, ReadError};
pub use export::Export;
pub use finding::{Diagnostic, Finding, Severity};
pub use method::{Descriptor, Example, Form, Method};
pub use source::{MAX_DOCUMENT_BYTES, is_document_file};
