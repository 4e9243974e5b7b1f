//! The parts of an OpenRPC document that tools are made from.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use serde_json::Value;

use super::definitions::{Definitions, SchemaName};
use super::dialect::{SchemaReader, dangling};
use super::files::{Files, Node};
use super::finding::{Diagnostic, Finding, Place};
use super::position;
use super::source::{MAX_DOCUMENT_BYTES, Source, Text};
use crate::text;

/// Prose is cut here, since a reference can repeat it any number of times.
const MAX_PROSE_BYTES: usize = 4000;
const MAX_NAME_BYTES: usize = 1000;
const MAX_REFERENCE_HOPS: usize = 32;
const MAX_EXAMPLES: usize = 8;
const MAX_EXAMPLE_BYTES: usize = 1000;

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
    /// `servers[0].url`, with its variables at their defaults.
    pub server_url: Option<String>,
    /// The methods that could be read, in order, with unique names.
    pub methods: Vec<Method>,
    /// Every schema that the methods use.
    pub definitions: std::sync::Arc<Definitions>,
    findings: Vec<Finding>,
    texts: Vec<Text>,
}

/// One method. Absent prose is empty.
pub struct Method {
    /// The name that the backend knows.
    pub name: String,
    /// Where it is written.
    pub place: Place,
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

impl Form {
    /// The form that this is not.
    pub fn other(self) -> Self {
        if self == Self::ByName { Self::ByPosition } else { Self::ByName }
    }
}

impl std::fmt::Display for Form {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::ByName { "by name" } else { "by position" })
    }
}

/// A param or a result.
pub struct Descriptor {
    /// Its name.
    pub name: String,
    /// Its description, or else its summary.
    pub description: Rc<str>,
    /// Its schema.
    pub schema: SchemaName,
    /// Whether it must be given.
    pub is_required: bool,
    /// Whether it is deprecated.
    pub is_deprecated: bool,
}

/// The params of an example, each with its name, if it has one, and its JSON text.
pub type Example = Vec<(String, Rc<str>)>;

impl Document {
    /// Reads the file at `path`, and the files that it refers to.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        Self::from_source(Source::read(path).map_err(ReadError::Broken)?)
    }

    /// Reads a document from a backend or URL. It cannot refer to files.
    pub fn parse(name: &str, bytes: Vec<u8>) -> Result<Self, ReadError> {
        if bytes.len() > MAX_DOCUMENT_BYTES {
            let limit = text::size(MAX_DOCUMENT_BYTES);
            return Err(ReadError::Broken(format!("{name}: it is larger than the limit of {limit}")));
        }
        let content = text::decode(bytes).map_err(|cause| ReadError::Broken(format!("{name}: {cause}")))?;
        Self::from_source(Source::parse(name.into(), content).map_err(ReadError::Broken)?)
    }

    fn from_source(source: Source) -> Result<Self, ReadError> {
        // People save the whole reply to `rpc.discover`, and some servers wrap the document once more.
        let has_methods =
            |root: &&str| source.value.pointer(root).is_some_and(|root| root["methods"].is_array());
        let root = ["", "/result", "/schema", "/result/schema"].into_iter().find(has_methods);
        let root = root.ok_or_else(|| not_openrpc(&source))?;
        let mut reader =
            Reader { schemas: SchemaReader::new(Files::new(source, root)), shared: HashMap::new() };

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
        let (title, description) = (prose(&info["title"]), prose(&info["description"]));
        let server_url = server_url(&root.value()["servers"][0]);
        drop(root);

        let (definitions, files, findings) = reader.schemas.finish();
        let texts = files.into_texts();
        Ok(Self { title, description, server_url, methods, definitions: definitions.into(), findings, texts })
    }

    /// The findings about this document and `more`, with file and position, in the order of the text.
    pub fn diagnostics(&self, more: &[Finding]) -> Vec<Diagnostic> {
        let mut by_file: Vec<Vec<&Finding>> = vec![Vec::new(); self.texts.len()];
        for finding in self.findings.iter().chain(more) {
            by_file.get_mut(finding.place.file).into_iter().for_each(|findings| findings.push(finding));
        }
        let mut diagnostics = Vec::new();
        for (text, findings) in self.texts.iter().zip(by_file).filter(|(_, findings)| !findings.is_empty()) {
            let pointers: Vec<&str> = findings.iter().map(|finding| finding.place.pointer.as_str()).collect();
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
        if url.len().max(default.len()) > MAX_NAME_BYTES {
            return None;
        }
        url = url.replace(&format!("${{{name}}}"), &default).replace(&format!("{{{name}}}"), &default);
    }
    (!url.contains('{')).then_some(url)
}

fn prose(value: &Value) -> String {
    text::clip(value.as_str().unwrap_or_default().trim(), MAX_PROSE_BYTES).into_owned()
}

/// An object and those that its `$ref` leads through. A member beside a `$ref` wins over the target's.
struct Layers(Vec<Node>);

impl Layers {
    fn member(&self, key: &str) -> Option<Node> {
        self.0.iter().find(|layer| !layer.value()[key].is_null()).map(|layer| layer.child(key))
    }

    fn get(&self, key: &str) -> &Value {
        self.0.iter().map(|layer| &layer.value()[key]).find(|value| !value.is_null()).unwrap_or(&Value::Null)
    }

    fn flag(&self, key: &str) -> bool {
        *self.get(key) == true || self.get(key).as_str().is_some_and(|text| text.eq_ignore_ascii_case("true"))
    }

    fn list(&self, key: &str) -> Vec<Node> {
        self.member(key).map_or_else(Vec::new, |list| list.items().collect())
    }

    fn name(&self) -> Option<&str> {
        self.get("name").as_str().filter(|name| !name.trim().is_empty() && name.len() <= MAX_NAME_BYTES)
    }
}

struct Reader {
    schemas: SchemaReader,
    /// Texts by their place, so that many references to one cost no more than it does.
    shared: HashMap<Place, Rc<str>>,
}

impl Reader {
    fn warn(&mut self, node: &Node, message: String) {
        self.schemas.findings.push(node.place.warning(message));
    }

    fn share(&mut self, node: &Node, make: fn(&Value) -> String) -> Rc<str> {
        Rc::clone(self.shared.entry(node.place.clone()).or_insert_with(|| make(node.value()).into()))
    }

    fn follow(&mut self, node: &Node) -> Layers {
        let mut layers = vec![node.clone()];
        while let Some(last) = layers.last()
            && let Some(reference) = last.value()["$ref"].as_str()
        {
            let target = match layers.len() {
                ..MAX_REFERENCE_HOPS => self.schemas.files.resolve(&last.place, reference),
                _ => Err(format!("it loops, or passes the limit of {MAX_REFERENCE_HOPS} hops")),
            };
            match target {
                Ok(target) => layers.push(target),
                Err(cause) => {
                    self.warn(&last.child("$ref"), format!("{}; it is ignored", dangling(reference, &cause)));
                    break;
                }
            }
        }
        Layers(layers)
    }

    fn method(&mut self, node: &Node) -> Result<Method, String> {
        let method = self.follow(node);
        let name = method.name().ok_or("it has no usable name")?.to_owned();
        let written = method.get("params");
        if !written.is_array()
            && !written.is_null()
            && !written.as_object().is_some_and(serde_json::Map::is_empty)
        {
            return Err(format!("{name}: params is not a list"));
        }
        let params: Option<Vec<_>> =
            method.list("params").iter().map(|param| self.descriptor(param, None)).collect();
        let examples = method.list("examples");
        Ok(Method {
            params: params.ok_or_else(|| format!("{name}: a param has no usable name"))?,
            name,
            place: node.place.clone(),
            summary: prose(method.get("summary")),
            description: prose(method.get("description")),
            result: method.member("result").and_then(|result| self.descriptor(&result, Some("result"))),
            form: match method.get("paramStructure").as_str() {
                Some("by-name") => Some(Form::ByName),
                Some("by-position") => Some(Form::ByPosition),
                _ => None,
            },
            errors: method.list("errors").iter().filter_map(|error| self.error(error)).collect(),
            examples: examples
                .iter()
                .filter_map(|example| self.example(example))
                .take(MAX_EXAMPLES)
                .collect(),
            is_deprecated: method.flag("deprecated"),
            is_read_only: method.flag("x-read-only"),
        })
    }

    fn descriptor(&mut self, node: &Node, default_name: Option<&str>) -> Option<Descriptor> {
        let descriptor = self.follow(node);
        // Behind a dangling reference there is no name, but a param must keep its position.
        let name_in_reference = || node.value()["$ref"].as_str()?.rsplit('/').next();
        let description = descriptor
            .member("description")
            .filter(|text| *text.value() != "")
            .or_else(|| descriptor.member("summary"));
        Some(Descriptor {
            name: descriptor.name().or(default_name).or_else(name_in_reference)?.into(),
            description: description.map(|node| self.share(&node, prose)).unwrap_or_default(),
            schema: self.schemas.define(descriptor.member("schema").unwrap_or_else(|| node.child("schema"))),
            is_required: descriptor.flag("required"),
            is_deprecated: descriptor.flag("deprecated"),
        })
    }

    fn error(&mut self, node: &Node) -> Option<String> {
        let error = self.follow(node);
        let message = text::clip(error.get("message").as_str()?.trim(), 120);
        let code = error.get("code");
        let code = code.as_str().or_else(|| Some(code.as_number()?.as_str())).unwrap_or_default();
        Some(format!("{} {message}", text::clip(code, 24)).trim_start().into())
    }

    fn example(&mut self, node: &Node) -> Option<Example> {
        let params = self.follow(node).list("params");
        let example: Option<Example> = (params.iter())
            .map(|param| {
                let param = self.follow(param);
                let value = param.0.iter().find(|layer| layer.value().get("value").is_some())?.child("value");
                Some((param.name().unwrap_or_default().into(), self.share(&value, Value::to_string)))
            })
            .collect();
        example.filter(|params| params.iter().map(|(_, json)| json.len()).sum::<usize>() <= MAX_EXAMPLE_BYTES)
    }
}
