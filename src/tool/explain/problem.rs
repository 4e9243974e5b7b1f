//! One thing that is wrong with a value, and the choice of what to say when no branch of a union fits.

use std::collections::HashSet;
use std::rc::Rc;
use std::{fmt, io};

use serde_json::Value;

use crate::jsonrpc::{JsonKind, JsonSlice};
use crate::support::text;

const MAX_FORMS: usize = 8;
const MAX_LIST_BYTES: usize = 600;

#[derive(Clone, PartialEq)]
pub struct Problem {
    path: String,
    kind: Kind,
}

#[derive(Clone, PartialEq)]
enum Kind {
    WrongType {
        found: String,
        allowed: Rc<[String]>,
    },
    WrongValue {
        found: String,
        allowed: Rc<[String]>,
    },
    UnknownKey {
        found: String,
        allowed: Rc<[String]>,
    },
    Other(String),
}

impl Problem {
    pub fn other(path: &str, text: String) -> Self {
        Self {
            path: path.into(),
            kind: Kind::Other(text),
        }
    }

    pub fn unknown_key(path: &str, key: &str, schema: &Value) -> Self {
        if let Some(pattern) = schema["patternProperties"]
            .as_object()
            .and_then(|patterns| patterns.keys().next())
        {
            return Self::other(
                path,
                format!(
                    "unknown key {} (keys must match {pattern})",
                    text::excerpt(key)
                ),
            );
        }
        let allowed = schema["properties"]
            .as_object()
            .into_iter()
            .flat_map(|known| known.keys().cloned())
            .collect();
        Self {
            path: path.into(),
            kind: Kind::UnknownKey {
                found: text::clip(key, 200).into(),
                allowed,
            },
        }
    }

    pub fn wrong_type(path: &str, value: JsonSlice<'_>, allowed: Rc<[String]>) -> Self {
        let found = value.excerpt();
        Self {
            path: path.into(),
            kind: Kind::WrongType { found, allowed },
        }
    }

    pub fn wrong_value(path: &str, value: JsonSlice<'_>, allowed: Rc<[String]>) -> Self {
        let found = value.excerpt();
        Self {
            path: path.into(),
            kind: Kind::WrongValue { found, allowed },
        }
    }

    /// This problem, told of an object's key.
    pub fn about_key(&self) -> Self {
        Self::other(&self.path, format!("the key {}", self.kind))
    }

    /// Adds to a wrong type which strings would do.
    pub fn name_pattern(&mut self, pattern: &str, hint: &str) {
        if let Kind::WrongType { allowed, .. } = &mut self.kind {
            let name = |name: &String| match name.as_str() {
                "string" => format!("string matching \"{}\"{hint}", text::clip(pattern, 200)),
                _ => name.clone(),
            };
            *allowed = allowed.iter().map(name).collect();
        }
    }

    /// Whether no value of the kind of `value` would do.
    fn rules_out_kind_of(&self, value: JsonSlice<'_>) -> bool {
        let is_string = value.kind() == JsonKind::String;
        match &self.kind {
            Kind::WrongType { .. } => true,
            Kind::WrongValue { allowed, .. } => allowed
                .iter()
                .all(|choice| choice.starts_with('"') != is_string),
            _ => false,
        }
    }

    pub fn is_wrong_type(&self) -> bool {
        matches!(self.kind, Kind::WrongType { .. })
    }

    /// Whether it leaves no more to say about its value.
    pub fn is_conclusive(&self) -> bool {
        self.is_wrong_type() || self.is_wrong_value()
    }

    fn is_wrong_value(&self) -> bool {
        matches!(self.kind, Kind::WrongValue { .. })
    }

    /// One problem that allows all that `problems` do, if they are of one kind at one path.
    fn merge(problems: &[&Self]) -> Option<Self> {
        let mut merged = (*problems.first()?).clone();
        let mut all = Vec::new();
        for problem in problems {
            match (&merged.kind, &problem.kind) {
                _ if merged.path != problem.path => return None,
                (Kind::UnknownKey { found, .. }, Kind::UnknownKey { found: other, .. })
                    if found != other =>
                {
                    return None;
                }
                (Kind::UnknownKey { .. }, Kind::UnknownKey { allowed, .. })
                | (Kind::WrongType { .. }, Kind::WrongType { allowed, .. })
                | (Kind::WrongValue { .. }, Kind::WrongValue { allowed, .. }) => {
                    all.extend(allowed.iter())
                }
                _ => return None,
            }
        }
        if let Kind::UnknownKey { allowed, .. }
        | Kind::WrongType { allowed, .. }
        | Kind::WrongValue { allowed, .. } = &mut merged.kind
        {
            let mut seen = HashSet::new();
            *allowed = all
                .into_iter()
                .filter(|one| seen.insert(*one))
                .cloned()
                .collect();
        }
        Some(merged)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WrongType { found, allowed } => {
                write!(f, "{found} is not of type {}", allowed.join(" or "))
            }
            Self::WrongValue { found, allowed } => {
                let list = allowed.join(", ");
                write!(
                    f,
                    "{found} is not {}",
                    if allowed.len() == 1 { "" } else { "one of " }
                )?;
                f.write_str(&text::clip(&list, MAX_LIST_BYTES))?;
                let nearest = text::nearest(found, allowed.iter().map(String::as_str));
                if let Some(one) = nearest
                    && list.len() > MAX_LIST_BYTES
                {
                    write!(f, " (nearest: {one})")?;
                }
                Ok(())
            }
            Self::UnknownKey { found, allowed } => {
                write!(
                    f,
                    "unknown key {found:?}{}",
                    text::suggestion(found, allowed.iter().map(String::as_str))
                )
            }
            Self::Other(text) => f.write_str(text),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.kind)
    }
}

/// What to say when each branch of a union has problems: those of the branch that the caller meant, if
/// the value's type, a tag or its keys show which, and else what each would need.
pub fn of_union(branches: Vec<Vec<Problem>>, value: JsonSlice<'_>, path: &str) -> Vec<Problem> {
    let wrong_type = |problem: &Problem| problem.path == path && problem.rules_out_kind_of(value);
    let wrong_tag = |problem: &Problem| {
        let is_near = problem
            .path
            .get(path.len()..)
            .is_some_and(|below| below.matches('/').count() <= 1);
        problem.is_wrong_value()
            && is_near
            && (problem.path != path || matches!(value.kind(), JsonKind::Object | JsonKind::Array))
    };
    let unknown_key =
        |problem: &Problem| matches!(problem.kind, Kind::UnknownKey { .. }) && problem.path == path;
    let any = |_: &Problem| true;

    let mut branches = branches;
    for rules_out in [
        &wrong_type as &dyn Fn(&Problem) -> bool,
        &wrong_tag,
        &unknown_key,
    ] {
        if branches
            .iter()
            .any(|problems| !problems.iter().any(rules_out))
        {
            branches.retain(|problems| !problems.iter().any(rules_out));
        } else if let Some(merged) =
            merge_across(&branches, rules_out).filter(|_| branches.len() > 1)
        {
            return vec![merged];
        }
    }
    branches.sort_by_key(Vec::len);
    branches.dedup();
    if branches.len() == 1 {
        return branches.swap_remove(0);
    }
    if let Some(merged) =
        merge_across(&branches, &any).filter(|_| branches.iter().all(|one| one.len() == 1))
    {
        return vec![merged];
    }

    let tell = |problem: &Problem| {
        if problem.path == path {
            problem.kind.to_string()
        } else {
            problem.to_string()
        }
    };
    let forms = branches
        .iter()
        .take(MAX_FORMS)
        .zip(1..)
        .map(|(problems, number)| {
            format!(
                "({number}) {}",
                text::clip(
                    &problems.iter().map(tell).collect::<Vec<_>>().join(", "),
                    MAX_LIST_BYTES
                )
            )
        });
    let forms = forms.collect::<Vec<_>>().join(" ");
    vec![Problem::other(
        path,
        format!("it fits none of the allowed forms; satisfy one: {forms}"),
    )]
}

fn merge_across(branches: &[Vec<Problem>], pick: &dyn Fn(&Problem) -> bool) -> Option<Problem> {
    let picked: Option<Vec<&Problem>> = branches
        .iter()
        .map(|branch| branch.iter().find(|one| pick(one)))
        .collect();
    Problem::merge(&picked?)
}

/// The start of a value's JSON. Writing stops when the buffer is full, so a huge value costs nothing.
pub fn show(value: &Value) -> String {
    let mut buffer = io::Cursor::new([0; 160]);
    let _full = serde_json::to_writer(&mut buffer, value);
    text::clip(
        &String::from_utf8_lossy(&buffer.get_ref()[..buffer.position() as usize]),
        120,
    )
    .into()
}
