//! The start of a large value. Each item of a list is whole or absent, and what is absent is said.

use serde_json::Value;

use crate::jsonrpc::{JsonKind, JsonSlice};
use crate::support::text;

const MAX_DEPTH: usize = 4;
const MAX_OMISSIONS: usize = 4;

/// A member of up to this size is shown before any larger one.
const SMALL_MEMBER_BYTES: usize = 200;

/// A preview.
#[derive(Default)]
pub struct Preview {
    pub json: String,
    omissions: Vec<String>,
    /// The path of the largest list that is cut, or else of the innermost such object, and its bytes.
    largest_list: Option<(String, usize)>,
}

impl Preview {
    /// As much of `value` as fits into `room` bytes.
    pub fn of(value: JsonSlice<'_>, room: usize) -> Self {
        let mut preview = Self::default();
        let json = preview.part_of(value, "$", room, 0);
        preview.json = json.unwrap_or_else(|| {
            let start =
                text::clip(&value.as_str().unwrap_or(value.text().into()), room / 2).into_owned();
            preview.omissions.push("only the start".into());
            Value::from(start).to_string()
        });
        preview
    }

    /// What it lacks, as words that follow "The preview".
    pub fn omissions(&self) -> String {
        let mut listed = Vec::from_iter(
            self.omissions
                .iter()
                .take(MAX_OMISSIONS)
                .map(String::as_str),
        );
        listed.extend((self.omissions.len() > MAX_OMISSIONS).then_some("and lacks more"));
        match listed.is_empty() {
            true => "has all of it".into(),
            false => format!("has {}", listed.join(", ")),
        }
    }

    /// Arguments with which an agent could go on.
    pub fn example_path(&self) -> String {
        let path = self.largest_list.as_ref().map_or("$", |(path, _)| path);
        format!("path {path} or {path}[?@.key == 'value']")
    }

    /// `None` for a scalar that does not fit.
    fn part_of(
        &mut self,
        value: JsonSlice<'_>,
        path: &str,
        room: usize,
        depth: usize,
    ) -> Option<String> {
        match value.kind() {
            _ if let Some(whole) = value.compact_within(room) => Some(whole),
            JsonKind::Array => Some(self.first_items(value, path, room)),
            JsonKind::Object if depth < MAX_DEPTH => {
                Some(self.some_members(value, path, room, depth))
            }
            _ => None,
        }
    }

    fn first_items(&mut self, list: JsonSlice<'_>, path: &str, mut room: usize) -> String {
        let items = Vec::from_iter(list.items().map_while(|item| {
            let item = item.compact_within(room.checked_sub(2)?)?;
            room -= item.len() + 1;
            Some(item)
        }));
        let total = list.items().count();
        self.omissions
            .push(format!("{} of the {total} items of {path}", items.len()));
        let bytes = list.text().len();
        if self
            .largest_list
            .as_ref()
            .is_none_or(|(_, largest)| bytes > *largest)
        {
            self.largest_list = Some((path.into(), bytes));
        }
        format!("[{}]", items.join(","))
    }

    /// Small members get up to half of the room, and then the others what is left.
    fn some_members(
        &mut self,
        object: JsonSlice<'_>,
        path: &str,
        mut room: usize,
        depth: usize,
    ) -> String {
        let members = Vec::from_iter(object.members().take(room / 4));
        let mut shown: Vec<Option<String>> = vec![None; members.len()];
        let has_large = members.iter().any(|(_, value)| value.text().len() > room);
        let kept_for_large = if has_large { room / 2 } else { 0 };
        for is_small_turn in [true, false] {
            for ((key, value), shown) in members.iter().zip(&mut shown) {
                let floor = if is_small_turn { kept_for_large } else { 0 };
                let left = room.checked_sub(floor + key.text().len() + 6);
                let json = match left.filter(|_| shown.is_none()) {
                    Some(left) if is_small_turn => {
                        value.compact_within(left.min(SMALL_MEMBER_BYTES))
                    }
                    Some(left)
                        if value.text().len() > SMALL_MEMBER_BYTES && is_container(*value) =>
                    {
                        self.part_of(*value, &child_path(path, &key.content()), left, depth + 1)
                    }
                    _ => None,
                };
                if let Some(json) = json {
                    room = room.saturating_sub(key.text().len() + json.len() + 2);
                    *shown = Some(format!("{}:{json}", key.text()));
                }
            }
        }
        let shown = Vec::from_iter(shown.into_iter().flatten());
        let total = object.members().count();
        if shown.len() < total {
            self.largest_list.get_or_insert_with(|| (path.into(), 0));
            self.omissions
                .push(format!("{} of the {total} members of {path}", shown.len()));
        }
        format!("{{{}}}", shown.join(","))
    }
}

fn is_container(value: JsonSlice<'_>) -> bool {
    matches!(value.kind(), JsonKind::Array | JsonKind::Object)
}

/// The JSONPath of the member `key` of the object at `path`.
pub fn child_path(path: &str, key: &str) -> String {
    let is_plain = key.starts_with(|c: char| !c.is_ascii_digit())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match text::clip(key, 100) {
        whole if is_plain => format!("{path}.{whole}"),
        other => format!("{path}[{}]", Value::from(other)),
    }
}
