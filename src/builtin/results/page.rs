//! One page of the items that a path selects.

use std::collections::HashSet;

use serde_json::Value;

use super::shape;
use crate::jsonpath::{Path, Stop};
use crate::jsonrpc::{JsonKind, JsonSlice, raw};
use crate::support::text;
use crate::support::work::Effort;

/// What a page takes besides its items.
const FRAME_BYTES: usize = 70;
const MAX_SHAPE_BYTES: usize = 1500;

/// A character takes at most this many bytes in JSON.
const LONGEST_ESCAPE: usize = 6;

/// Which items are wanted.
pub struct Selection {
    pub path: Path,
    pub path_text: String,
    pub fields: Option<Vec<String>>,
    pub offset: usize,
    pub limit: usize,
    pub budget: usize,
}

/// Why there is no page.
pub enum PageError {
    Stopped(Stop),
    /// What the caller must change.
    Mistake(String),
}

impl From<Stop> for PageError {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

/// A page while it is filled.
struct Page<'s, 'a> {
    selection: &'s Selection,
    items: Vec<String>,
    room: usize,
    is_full: bool,
    total: usize,
    /// The first item of the page, if that does not fit.
    too_large: Option<(Option<JsonSlice<'a>>, JsonSlice<'a>)>,
    /// The first item that is an object.
    sample: Option<JsonSlice<'a>>,
    /// The fields that no item has had so far.
    unseen_fields: HashSet<&'s str>,
}

impl Selection {
    /// The JSON of its page of `root`.
    pub fn page(&self, root: JsonSlice<'_>, effort: &Effort) -> Result<String, PageError> {
        let mut page = Page {
            selection: self,
            items: Vec::new(),
            room: self.room(),
            is_full: false,
            total: 0,
            too_large: None,
            sample: None,
            unseen_fields: self.fields.iter().flatten().map(String::as_str).collect(),
        };
        let step = || effort.step().map_err(Stop::from);
        match self.path.first_two(root, effort)? {
            [None, _] => return self.nothing(root, effort),
            [Some(list), None] if list.kind() == JsonKind::Array && !self.path.picks_items() => {
                list.items()
                    .try_for_each(|item| step().map(|()| page.add(None, item)))?;
            }
            [Some(only), None] if self.render(only, self.room()).is_none() => match only.as_str() {
                Some(text) => page.add_parts(&text),
                None if only.kind() == JsonKind::Object => {
                    page.note_fields(only);
                    let mut wanted = only.members().filter(|(key, _)| self.keeps(*key));
                    wanted
                        .try_for_each(|(key, value)| step().map(|()| page.add(Some(key), value)))?;
                }
                None => page.add(None, only),
            },
            _ => self.path.select(root, effort, &mut |found| {
                page.add(None, found);
                Ok(())
            })?,
        }
        page.finish()
    }

    fn room(&self) -> usize {
        self.budget.saturating_sub(FRAME_BYTES).max(FRAME_BYTES)
    }

    fn keeps(&self, key: JsonSlice<'_>) -> bool {
        let key = key.content();
        self.fields
            .as_ref()
            .is_none_or(|fields| fields.iter().any(|field| *field == key))
    }

    /// The JSON of `item` with just the wanted fields, if that fits into `room`.
    fn render(&self, item: JsonSlice<'_>, room: usize) -> Option<String> {
        if self.fields.is_none() || item.kind() != JsonKind::Object {
            return item.compact_within(room);
        }
        let mut json = String::from("{");
        for (key, value) in item.members().filter(|(key, _)| self.keeps(*key)) {
            let left = room.checked_sub(json.len() + key.text().len() + 3)?;
            json.extend((json.len() > 1).then_some(','));
            json.extend([key.text(), ":", &value.compact_within(left)?]);
        }
        Some(json + "}")
    }

    /// The answer to a path that has no match. Only a filter or a wildcard may well have none.
    fn nothing(&self, root: JsonSlice<'_>, effort: &Effort) -> Result<String, PageError> {
        let Some(end) = self.path.dead_end(root, effort)? else {
            return Ok(r#"{"items":[],"total":0}"#.into());
        };
        let known = text::clip(&self.path_text[..end.length], 200);
        let words = format!(
            "Nothing matches. {known} has the shape {}",
            self.shape_of(end.value)
        );
        match end.is_mistake {
            true => Err(PageError::Mistake(words)),
            false => Ok(format!(
                r#"{{"items":[],"total":0,"note":{}}}"#,
                Value::from(words)
            )),
        }
    }

    fn shape_of(&self, value: JsonSlice<'_>) -> String {
        shape::of(value, MAX_SHAPE_BYTES.min(self.budget / 3))
    }
}

impl<'a> Page<'_, 'a> {
    /// Counts an item, and says whether it is one to show.
    fn is_next_shown(&mut self) -> bool {
        self.total += 1;
        self.total > self.selection.offset && !self.is_full
    }

    fn push(&mut self, json: String) {
        self.room = self.room.saturating_sub(json.len() + 1);
        self.items.push(json);
        self.is_full = self.items.len() >= self.selection.limit;
    }

    /// Adds an item, or with a `key` one member of an object as an item.
    fn add(&mut self, key: Option<JsonSlice<'a>>, value: JsonSlice<'a>) {
        if key.is_none() {
            self.note_fields(value);
        }
        if !self.is_next_shown() {
            return;
        }
        let json = match key {
            None => self.selection.render(value, self.room),
            Some(key) => {
                let room = self.room.saturating_sub(key.text().len() + 3);
                value
                    .compact_within(room)
                    .map(|json| format!("{{{}:{json}}}", key.text()))
            }
        };
        match json {
            Some(json) => self.push(json),
            None => {
                self.is_full = true;
                self.too_large = self.items.is_empty().then_some((key, value));
            }
        }
    }

    /// Adds a string in parts, each of which fills a page.
    fn add_parts(&mut self, mut rest: &str) {
        let room = self.selection.room() - 2;
        while !rest.is_empty() {
            let mut part = &rest[..rest.floor_char_boundary(room)];
            while let excess @ 1.. = raw::escaped_length(part.as_bytes()).saturating_sub(room) {
                part =
                    &part[..part.floor_char_boundary(part.len() - excess.div_ceil(LONGEST_ESCAPE))];
            }
            rest = &rest[part.len()..];
            if self.is_next_shown() {
                self.push(Value::from(part).to_string());
                self.is_full = true;
            }
        }
    }

    fn note_fields(&mut self, item: JsonSlice<'a>) {
        if !self.unseen_fields.is_empty() && item.kind() == JsonKind::Object {
            self.sample.get_or_insert(item);
            for (key, _) in item.members() {
                self.unseen_fields.remove(&*key.content());
            }
        }
    }

    fn finish(self) -> Result<String, PageError> {
        let Self {
            selection, total, ..
        } = self;
        let mut fields = selection.fields.iter().flatten();
        if let Some(field) = fields
            .find(|field| self.unseen_fields.contains(field.as_str()))
            .filter(|_| total > 0)
        {
            let hint = match self.sample {
                Some(item) => format!("The first has the shape {}", selection.shape_of(item)),
                None => "They are no objects, so leave fields out".into(),
            };
            return Err(PageError::Mistake(format!(
                "No item has the field {}. {hint}",
                text::excerpt(field)
            )));
        }
        let offset = selection.offset;
        if let Some((key, value)) = self.too_large {
            let bytes = value.text().len() + key.map_or(0, |key| key.text().len());
            let what = key.map_or("The item".into(), |key| {
                format!("The member {}", key.excerpt())
            });
            return Err(PageError::Mistake(format!(
                "{what} at offset {offset} of {total} has {bytes} bytes, which is more than a page holds. Give a path that \
                 leads to just that, or into it, or fewer fields. Its shape is {}",
                selection.shape_of(value),
            )));
        }
        let next = offset.saturating_add(self.items.len());
        let more = if next < total {
            format!(r#","next_offset":{next}"#)
        } else {
            String::new()
        };
        Ok(format!(
            r#"{{"items":[{}],"total":{total}{more}}}"#,
            self.items.join(",")
        ))
    }
}
