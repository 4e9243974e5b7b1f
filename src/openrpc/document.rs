//! An OpenRPC document as a whole.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;

use super::definitions::Definitions;
use super::dialect::SchemaReader;
use super::files::Files;
use super::finding::{Diagnostic, Finding};
use super::method::Method;
use super::position;
use super::reader::{Reader, prose};
use super::source::{MAX_DOCUMENT_BYTES, Source, Text};
use crate::support::inputs::Inputs;
use crate::support::text;

const MAX_URL_BYTES: usize = 1000;

/// Why there is no document. The text has the file, the position and the cause.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The text cannot be read or parsed.
    #[error("{0}")]
    Broken(String),
    /// It is sound JSON or YAML, but about something else.
    #[error("{0}")]
    OtherKind(String),
}

/// A document with its references resolved.
pub struct Document {
    /// `info.title`.
    pub title: String,
    /// `info.description`.
    pub description: String,
    /// `info.version`.
    pub version: String,
    /// `servers[0].url`, with its variables at their defaults.
    pub server_url: Option<String>,
    /// The methods that could be read, in order, with unique names.
    pub methods: Vec<Method>,
    /// Every schema that the methods use.
    pub definitions: std::sync::Arc<Definitions>,
    findings: Vec<Finding>,
    texts: Vec<Text>,
}

impl Document {
    /// Reads the file at `path`, and the files that it refers to.
    pub fn read(path: &Path, inputs: &mut Inputs) -> Result<Self, ReadError> {
        Self::from_source(Source::read(path, inputs).map_err(ReadError::Broken)?, inputs)
    }

    /// Reads a document from a backend or URL. It cannot refer to files.
    pub fn parse(name: &str, bytes: Vec<u8>) -> Result<Self, ReadError> {
        if bytes.len() > MAX_DOCUMENT_BYTES {
            let limit = text::size(MAX_DOCUMENT_BYTES);
            return Err(ReadError::Broken(format!("{name}: it is larger than the limit of {limit}")));
        }
        let content = text::decode(bytes).map_err(|cause| ReadError::Broken(format!("{name}: {cause}")))?;
        Self::from_source(
            Source::parse(name.into(), content).map_err(ReadError::Broken)?,
            &mut Inputs::default(),
        )
    }

    fn from_source(source: Source, inputs: &mut Inputs) -> Result<Self, ReadError> {
        // People save the whole reply to `rpc.discover`, and some servers wrap the document once more.
        let has_methods =
            |root: &&str| source.value.pointer(root).is_some_and(|root| root["methods"].is_array());
        let root = ["", "/result", "/schema", "/result/schema"].into_iter().find(has_methods);
        let root = root.ok_or_else(|| not_openrpc(&source))?;
        let mut reader = Reader::new(SchemaReader::new(Files::new(source, root, std::mem::take(inputs))));

        let root = reader.schemas.files.root();
        let mut names = HashSet::new();
        let mut methods = Vec::new();
        for node in root.child("methods").items() {
            match reader.method(&node) {
                Ok(method) if names.insert(method.name.clone()) => methods.push(method),
                Ok(method) => {
                    reader.warn(&node, format!("a second method named {:?} is left out", method.name))
                }
                Err(cause) => reader.warn(&node, format!("{cause}; the method is left out")),
            }
        }
        let info = &root.value()["info"];
        let [title, description, version] = ["title", "description", "version"].map(|key| prose(&info[key]));
        let server_url = server_url(&root.value()["servers"][0]);
        drop(root);

        let (definitions, files, findings) = reader.schemas.finish();
        let texts;
        (texts, *inputs) = files.finish();
        Ok(Self {
            title,
            description,
            version,
            server_url,
            methods,
            definitions: definitions.into(),
            findings,
            texts,
        })
    }

    /// A document with the same `info` and other methods. It has no findings of its own.
    pub(super) fn with_methods(
        &self,
        methods: Vec<Method>,
        definitions: std::sync::Arc<Definitions>,
    ) -> Self {
        Self {
            title: self.title.clone(),
            description: self.description.clone(),
            version: self.version.clone(),
            server_url: self.server_url.clone(),
            methods,
            definitions,
            findings: Vec::new(),
            texts: Vec::new(),
        }
    }

    /// The findings about this document and `more`, with file and position, in the order of the text.
    pub fn diagnostics(&self, more: &[Finding]) -> Vec<Diagnostic> {
        let mut by_file: Vec<Vec<&Finding>> = vec![Vec::new(); self.texts.len()];
        for finding in self.findings.iter().chain(more) {
            by_file.get_mut(finding.location.file).into_iter().for_each(|findings| findings.push(finding));
        }
        let mut diagnostics = Vec::new();
        for (text, findings) in self.texts.iter().zip(by_file).filter(|(_, findings)| !findings.is_empty()) {
            let pointers: Vec<&str> =
                findings.iter().map(|finding| finding.location.pointer.as_str()).collect();
            let mut located: Vec<_> = position::locate(text, &pointers).into_iter().zip(findings).collect();
            located.sort_by_key(|(position, _)| *position);
            located.dedup();
            diagnostics.extend(located.into_iter().map(|(position, finding)| {
                Diagnostic::new(finding.severity, &format!("{}:{position}: {}", text.name, finding.message))
            }));
        }
        diagnostics
    }
}

fn not_openrpc(source: &Source) -> ReadError {
    let cause = match &source.value {
        Value::Null => "it is empty",
        value if value.get("openapi").or(value.get("swagger")).is_some() => {
            "it is OpenAPI, which describes REST"
        }
        _ => "it has no list of \"methods\"",
    };
    ReadError::OtherKind(format!("{}:1:1: not an OpenRPC document: {cause}", source.text.name))
}

fn server_url(server: &Value) -> Option<String> {
    let mut url = server["url"].as_str()?.to_owned();
    for (name, variable) in server["variables"].as_object().into_iter().flatten() {
        let default =
            variable["default"].as_str().map_or_else(|| variable["default"].to_string(), str::to_owned);
        if url.len().max(default.len()) > MAX_URL_BYTES {
            return None;
        }
        url = url.replace(&format!("${{{name}}}"), &default).replace(&format!("{{{name}}}"), &default);
    }
    (!url.contains('{')).then_some(url)
}
