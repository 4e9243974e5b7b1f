//! Finding a file by its `$id`, among the files near a document.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use super::MAX_DOCUMENT_BYTES;
use super::file::{SourceFile, is_document_file};
use crate::support::file;

const LEVELS_UP: usize = 2;
const LEVELS_DOWN: usize = 4;
const MAX_ENTRIES: usize = 5000;
const MAX_BYTES: usize = 2 * MAX_DOCUMENT_BYTES;

/// A bounded search outwards from a folder, which goes only as far as each question needs.
pub struct Nearby {
    /// Folders still to start from, the nearest last.
    starts: Vec<PathBuf>,
    queue: VecDeque<(PathBuf, usize)>,
    visited: HashSet<PathBuf>,
    ids: HashMap<String, PathBuf>,
    bytes_left: usize,
}

impl Nearby {
    pub fn around(document: &Path) -> Self {
        // The root folder holds /proc and the like, and no one's schemas.
        let folders = document
            .ancestors()
            .skip(1)
            .take(1 + LEVELS_UP)
            .filter(|folder| folder.parent().is_some());
        let mut starts: Vec<PathBuf> = folders.map(Path::to_path_buf).collect();
        starts.reverse();
        Self {
            starts,
            queue: VecDeque::new(),
            visited: HashSet::new(),
            ids: HashMap::new(),
            bytes_left: MAX_BYTES,
        }
    }

    pub fn find(&mut self, id: &str) -> Option<PathBuf> {
        while !self.ids.contains_key(id) {
            let (path, level) = self
                .queue
                .pop_front()
                .or_else(|| Some((self.starts.pop()?, 0)))?;
            if path.is_dir() {
                self.list(&path, level);
            } else if is_document_file(&path) && path.is_file() {
                self.index(path);
            }
        }
        self.ids.get(id).cloned()
    }

    fn list(&mut self, folder: &Path, level: usize) {
        if level > LEVELS_DOWN {
            return;
        }
        self.visited.insert(folder.into());
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut entries: Vec<_> = entries
            .take(MAX_ENTRIES.saturating_sub(self.visited.len()))
            .collect();
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let name = entry.file_name();
            let is_skipped = name.as_encoded_bytes().starts_with(b".")
                || name == "node_modules"
                || name == "target";
            if !is_skipped && self.visited.insert(entry.path()) {
                self.queue.push_back((entry.path(), level + 1));
            }
        }
    }

    fn index(&mut self, path: PathBuf) {
        let size = path
            .metadata()
            .map_or(usize::MAX, |metadata| metadata.len() as usize);
        let Some(left) = self.bytes_left.checked_sub(size) else {
            return;
        };
        self.bytes_left = left;
        if let Ok(content) = file::read(&path, size)
            && content.contains("$id")
            && let Ok(source) = SourceFile::parse(path.display().to_string(), content)
            && let Some(id) = source.value["$id"].as_str()
        {
            self.ids
                .entry(id.trim_end_matches('#').into())
                .or_insert(path);
        }
    }
}
