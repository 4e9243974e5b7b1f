//! A document's files, and where each `$ref` leads. Nothing here touches the network.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use super::MAX_DOCUMENT_BYTES;
use super::file::{SourceFile, Text};
use super::locate::with_parents;
use super::nearby::Nearby;
use crate::spec::error::RefError;
use crate::spec::finding::{Location, escape};
use crate::support::inputs::Inputs;

/// How many folders above the referring file a relative path is also tried from.
const LEVELS_UP: usize = 3;

/// A value, with the file that holds it.
#[derive(Clone)]
pub struct Node {
    source: Rc<SourceFile>,
    pub location: Location,
}

impl Node {
    pub fn value(&self) -> &Value {
        // `Value::pointer` copies each step twice, and this is asked many times for each value.
        let mut value = &self.source.value;
        for step in self.location.pointer.split('/').skip(1) {
            let inner = match value {
                Value::Array(items) => step.parse().ok().and_then(|at: usize| items.get(at)),
                _ if step.contains('~') => value.get(step.replace("~1", "/").replace("~0", "~")),
                _ => value.get(step),
            };
            value = inner.unwrap_or(&Value::Null);
        }
        value
    }

    pub fn child(&self, key: impl std::fmt::Display) -> Self {
        Self {
            source: Rc::clone(&self.source),
            location: self.location.child(key),
        }
    }

    pub fn file_stem(&self) -> &str {
        self.source
            .path
            .as_deref()
            .and_then(|path| path.file_stem()?.to_str())
            .unwrap_or_default()
    }

    /// The items of a list. Anything else has none.
    pub fn items(&self) -> impl Iterator<Item = Self> + '_ {
        (0..self.value().as_array().map_or(0, Vec::len)).map(|index| self.child(index))
    }
}

/// The entry file and those that its references have led to.
pub struct Files {
    sources: Vec<Rc<SourceFile>>,
    /// Where the document starts in the entry file.
    root: String,
    by_path: HashMap<PathBuf, Result<usize, RefError>>,
    /// Each `$id`, and each anchor as `FILE#name`.
    by_id: HashMap<String, Location>,
    /// `None` for a document from a backend or URL, which must not read this machine's files.
    nearby: Option<Nearby>,
    /// Whether a reference that leads nowhere in its own file may lead into the entry file.
    shares_entry: bool,
    bytes: usize,
    inputs: Inputs,
}

impl Files {
    pub fn new(entry: SourceFile, root: &str, inputs: Inputs) -> Self {
        let mut files = Self {
            sources: Vec::new(),
            root: root.into(),
            by_path: entry
                .path
                .iter()
                .map(|path| (path.clone(), Ok(0)))
                .collect(),
            by_id: HashMap::new(),
            nearby: entry.path.as_deref().map(Nearby::around),
            shares_entry: false,
            bytes: 0,
            inputs,
        };
        files.add(entry);
        files
    }

    /// No schemas yet, and what all that are added may refer to.
    pub fn sharing(shared: SourceFile) -> Self {
        Self {
            shares_entry: true,
            ..Self::new(shared, "", Inputs::default())
        }
    }

    /// Adds a schema whose references count from its own root.
    pub fn add_schema(&mut self, schema: SourceFile) -> Node {
        let file = self.add(schema);
        self.node(self.root_of(file))
    }

    pub fn root(&self) -> Node {
        self.node(self.root_of(0))
    }

    /// Gives up the files' texts, and the record of what was looked at. No `Node` may be left.
    pub fn finish(self) -> (Vec<Text>, Inputs) {
        (
            self.sources
                .into_iter()
                .filter_map(Rc::into_inner)
                .map(|source| source.text)
                .collect(),
            self.inputs,
        )
    }

    /// The value that `reference`, written at `from`, leads to.
    pub fn resolve(&mut self, from: &Location, reference: &str) -> Result<Node, RefError> {
        let (target, fragment) = reference
            .trim()
            .split_once('#')
            .unwrap_or((reference.trim(), ""));
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        let base = match target {
            "" if fragment.is_empty() => self.schema_around(from),
            "" => self.root_of(from.file),
            _ => self.find_file(from.file, target)?,
        };
        if let Some(anchor) = self.by_id.get(&format!("{}#{fragment}", base.file)) {
            return Ok(self.node(anchor.clone()));
        }
        let slash = if fragment.is_empty() || fragment.starts_with('/') {
            ""
        } else {
            "/"
        };
        // Generators embed whole schemas, whose `#/$defs/…` count from the schema and not from the file.
        let enclosing =
            with_parents(&from.pointer).filter(|_| target.is_empty() && !fragment.is_empty());
        let starts = std::iter::once(base.pointer.as_str())
            .chain(enclosing)
            .map(|start| (base.file, start));
        starts
            .chain(self.shares_entry.then_some((0, "")))
            .map(|(file, start)| Location {
                file,
                pointer: format!("{start}{slash}{fragment}"),
            })
            .find(|location| {
                self.sources[location.file]
                    .value
                    .pointer(&location.pointer)
                    .is_some()
            })
            .map(|location| self.node(location))
            .ok_or(RefError::Dangling)
    }

    fn node(&self, location: Location) -> Node {
        Node {
            source: Rc::clone(&self.sources[location.file]),
            location,
        }
    }

    fn root_of(&self, file: usize) -> Location {
        Location {
            file,
            pointer: if file == 0 {
                self.root.clone()
            } else {
                String::new()
            },
        }
    }

    /// What a bare `#` means. An OpenRPC document is not itself a schema, so there it is the outermost one.
    fn schema_around(&self, from: &Location) -> Location {
        let is_document = self
            .node(self.root_of(from.file))
            .value()
            .get("methods")
            .is_some();
        let is_schema = |pointer: &&str| {
            let parent = pointer.rsplit_once('/').unwrap_or_default().0;
            pointer.ends_with("/schema") || parent.ends_with("/components/schemas")
        };
        let outermost = with_parents(&from.pointer)
            .filter(is_schema)
            .last()
            .filter(|_| is_document);
        Location {
            file: from.file,
            pointer: outermost.unwrap_or_default().into(),
        }
    }

    fn find_file(&mut self, from: usize, target: &str) -> Result<Location, RefError> {
        let referrer = Rc::clone(&self.sources[from]);
        let url = Url::parse(target).ok();
        let relative = match &url {
            Some(url) => url.to_file_path().ok().filter(|_| url.scheme() == "file"),
            None => Some(
                percent_decode_str(target)
                    .decode_utf8_lossy()
                    .into_owned()
                    .into(),
            ),
        };
        let folders = referrer
            .path
            .iter()
            .flat_map(|path| path.ancestors().skip(1).take(1 + LEVELS_UP));
        if let Some(path) = folders
            .filter_map(|folder| Some(folder.join(relative.as_ref()?)))
            .find(|p| self.inputs.is_file(p))
        {
            return self.open(&path);
        }

        let own_id = referrer.value["$id"]
            .as_str()
            .and_then(|id| Url::parse(id).ok());
        let absolute = url.or_else(|| own_id?.join(target).ok());
        let ids = [Some(target), absolute.as_ref().map(Url::as_str)]
            .into_iter()
            .flatten();
        if let Some(location) = ids.clone().find_map(|id| self.by_id.get(id)) {
            return Ok(location.clone());
        }
        let nearby = self.nearby.as_mut().ok_or(RefError::NotFromFile)?;
        match ids.rev().find_map(|id| nearby.find(id)) {
            Some(path) => self.open(&path),
            None if relative.is_some() => Err(RefError::NoFile),
            None => Err(RefError::UnknownId),
        }
    }

    fn open(&mut self, path: &Path) -> Result<Location, RefError> {
        let path = path.canonicalize().map_err(|_| RefError::NoFile)?;
        if !self.by_path.contains_key(&path) {
            let file = SourceFile::read(&path, &mut self.inputs)
                .map_err(RefError::from)
                .and_then(|source| {
                    if self.bytes + source.text.content.len() > MAX_DOCUMENT_BYTES {
                        return Err(RefError::TooLarge);
                    }
                    Ok(self.add(source))
                });
            self.by_path.insert(path.clone(), file);
        }
        self.by_path[&path].clone().map(|file| self.root_of(file))
    }

    fn add(&mut self, source: SourceFile) -> usize {
        let file = self.sources.len();
        let content = &source.text.content;
        if content.contains("$id") || content.contains("$anchor") {
            self.index_ids(
                &source.value,
                &mut Location {
                    file,
                    pointer: String::new(),
                },
            );
        }
        self.bytes += content.len();
        self.sources.push(Rc::new(source));
        file
    }

    fn index_ids(&mut self, value: &Value, location: &mut Location) {
        let anchor = value["$anchor"]
            .as_str()
            .or_else(|| value["$id"].as_str()?.strip_prefix('#'));
        let anchor = anchor.filter(|name| !name.is_empty() && !name.starts_with('/'));
        let id = value["$id"]
            .as_str()
            .map(|id| id.trim_end_matches('#').to_owned());
        for id in anchor
            .map(|name| format!("{}#{name}", location.file))
            .into_iter()
            .chain(id)
        {
            self.by_id.entry(id).or_insert_with(|| location.clone());
        }
        let members = value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| (escape(key), value));
        let items = value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(at, item)| (at.to_string(), item));
        let length = location.pointer.len();
        for (step, child) in members.chain(items) {
            location.pointer.extend(["/", &step]);
            self.index_ids(child, location);
            location.pointer.truncate(length);
        }
    }
}
