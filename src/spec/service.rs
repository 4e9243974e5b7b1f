//! The spec of a whole service.

use std::sync::Arc;

use super::finding::{Diagnostic, Finding};
use super::schema::definitions::Definitions;
use super::schema::dialect::SchemaReader;
use super::source::file::Text;
use super::source::locate::locate;
use super::tool::ToolSpec;
use crate::support::inputs::Inputs;

/// A service's tools, with every reference resolved.
pub struct ServiceSpec {
    /// What it says about itself.
    pub info: Info,
    /// The tools that could be read, in order, with unique names.
    pub tools: Vec<ToolSpec>,
    /// Every schema that the tools use.
    pub definitions: Arc<Definitions>,
    findings: Vec<Finding>,
    texts: Vec<Text>,
}

/// What a service says about itself. Absent prose is empty.
#[derive(Clone, Default)]
pub struct Info {
    /// Its name for people.
    pub title: String,
    /// What a model should know about it.
    pub description: String,
    /// The version of its interface.
    pub version: String,
    /// The address of its backend.
    pub server_url: Option<String>,
}

impl ServiceSpec {
    /// A spec of `tools`, whose schemas have been named to `schemas`. `inputs` gets the files that were looked at.
    pub(super) fn new(
        info: Info,
        tools: Vec<ToolSpec>,
        schemas: SchemaReader,
        inputs: &mut Inputs,
    ) -> Self {
        let (definitions, files, findings) = schemas.finish();
        let (texts, looked_at) = files.finish();
        *inputs = looked_at;
        Self {
            info,
            tools,
            definitions: definitions.into(),
            findings,
            texts,
        }
    }

    /// A spec with this one's `info` and other tools. It has no findings of its own.
    pub(super) fn with_tools(&self, tools: Vec<ToolSpec>, definitions: Arc<Definitions>) -> Self {
        Self {
            info: self.info.clone(),
            tools,
            definitions,
            findings: Vec::new(),
            texts: Vec::new(),
        }
    }

    /// The findings about this spec and `more`, with file and position, in the order of the text.
    pub fn diagnostics(&self, more: &[Finding]) -> Vec<Diagnostic> {
        let mut by_file: Vec<Vec<&Finding>> = vec![Vec::new(); self.texts.len()];
        for finding in self.findings.iter().chain(more) {
            if let Some(findings) = by_file.get_mut(finding.location.file) {
                findings.push(finding);
            }
        }
        let mut diagnostics = Vec::new();
        for (text, findings) in self
            .texts
            .iter()
            .zip(by_file)
            .filter(|(_, findings)| !findings.is_empty())
        {
            let pointers: Vec<&str> = findings
                .iter()
                .map(|finding| finding.location.pointer.as_str())
                .collect();
            let mut located: Vec<_> = locate(text, &pointers).into_iter().zip(findings).collect();
            located.sort_by_key(|(position, _)| *position);
            located.dedup();
            diagnostics.extend(located.into_iter().map(|(position, finding)| {
                Diagnostic::new(
                    finding.severity,
                    &format!("{}:{position}: {}", text.name, finding.message),
                )
            }));
        }
        diagnostics
    }
}
