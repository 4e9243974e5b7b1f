//! JSON text as jsonschema reads it: in place, with exact numbers, and only for as long as the `Effort` lasts.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, JsonNumber, Node, NodeIdentity, Object};
use serde_json::{Number, Value};

use super::validation::Validation;
use crate::jsonrpc::{Decimal, Inside, JsonKind, JsonSlice, Members, raw};

/// The representation.
pub struct InPlace;

/// A value that is being validated.
#[derive(Clone, Copy)]
pub struct Instance<'a> {
    pub value: JsonSlice<'a>,
    /// `None` for a key under `propertyNames`, which jsonschema makes by itself.
    pub validation: Option<&'a Validation<'a>>,
}

impl<'a> Instance<'a> {
    /// Counts a step, and says whether there is effort left. Without, the verdict is thrown away, so all may end early.
    fn step(&self) -> bool {
        self.validation
            .is_none_or(|validation| validation.effort.step().is_ok())
    }

    fn if_it_is(&self, kind: JsonKind) -> Option<Self> {
        (self.step() && self.value.kind() == kind).then_some(*self)
    }

    fn part(&self, value: JsonSlice<'a>) -> Option<Self> {
        self.step().then_some(Self { value, ..*self })
    }
}

impl Json for InPlace {
    type Node<'a> = Instance<'a>;
    type PreparedKey = Box<str>;
    type StringBuffer = Vec<u8>;

    // A look-up reads the whole object, so one pass over it always costs less than several.
    const KEYS_PER_LOOKUP: usize = 1 << 28;
    const MEMBERS_PER_PROPERTY: usize = 1 << 28;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Box<str> {
        key.into()
    }

    fn with_string_node<T>(
        buffer: &mut Vec<u8>,
        string: &str,
        read: impl FnOnce(Instance<'_>) -> T,
    ) -> T {
        buffer.clear();
        raw::push_string(buffer, string.as_bytes());
        read(Instance {
            value: JsonSlice::valid(std::str::from_utf8(buffer).unwrap_or_default()),
            validation: None,
        })
    }
}

impl<'a> Node<'a, InPlace> for Instance<'a> {
    type Object = Self;
    type Array = Self;
    type Number = NumberText<'a>;

    fn as_object(&self) -> Option<Self> {
        self.if_it_is(JsonKind::Object)
    }

    fn as_array(&self) -> Option<Self> {
        self.if_it_is(JsonKind::Array)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.if_it_is(JsonKind::String)?.value.as_str()
    }

    fn as_number(&self) -> Option<NumberText<'a>> {
        Some(NumberText(self.if_it_is(JsonKind::Number)?.value.text()))
    }

    fn as_boolean(&self) -> Option<bool> {
        Some(self.if_it_is(JsonKind::Boolean)?.value.text() == "true")
    }

    fn is_null(&self) -> bool {
        self.value.kind() == JsonKind::Null
    }

    fn json_type(&self) -> JsonType {
        match self.value.kind() {
            JsonKind::Null => JsonType::Null,
            JsonKind::Boolean => JsonType::Boolean,
            JsonKind::Number => JsonType::Number,
            JsonKind::String => JsonType::String,
            JsonKind::Array => JsonType::Array,
            JsonKind::Object => JsonType::Object,
        }
    }

    /// Only an error's report needs this, and the gateway asks for none.
    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(serde_json::from_str(self.value.text()).unwrap_or_default())
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(self.value.text().as_ptr().addr()))
    }
}

impl<'a> Object<'a, InPlace> for Instance<'a> {
    type Node = Self;
    type MemberName = Cow<'a, str>;
    type MembersIter = Parts<'a, Members<'a>>;

    fn len(&self) -> usize {
        self.value.members().count()
    }

    fn get(&self, key: &Box<str>) -> Option<Self> {
        let (_, value) = self.members().find(|(name, _)| **name == **key)?;
        Some(value)
    }

    fn members(&self) -> Self::MembersIter {
        Parts(*self, self.value.members())
    }
}

impl<'a> Array<'a, InPlace> for Instance<'a> {
    type Node = Self;
    type ElementsIter = Parts<'a, Inside<'a>>;

    fn len(&self) -> usize {
        self.value.items().count()
    }

    fn elements(&self) -> Self::ElementsIter {
        Parts(*self, self.value.items())
    }

    fn is_unique(&self) -> bool {
        !has_equal_items(self.value, self.elements().map(|item| item.value))
    }
}

/// The items or members of an instance.
pub struct Parts<'a, I>(Instance<'a>, I);

impl<'a> Iterator for Parts<'a, Inside<'a>> {
    type Item = Instance<'a>;

    fn next(&mut self) -> Option<Instance<'a>> {
        self.0.part(self.1.next()?)
    }
}

impl<'a> Iterator for Parts<'a, Members<'a>> {
    type Item = (Cow<'a, str>, Instance<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (key, value) = self.1.next()?;
        Some((key.content(), self.0.part(value)?))
    }
}

/// A number as it is written.
pub struct NumberText<'a>(&'a str);

impl JsonNumber for NumberText<'_> {
    fn as_u64(&self) -> Option<u64> {
        self.0.parse().ok()
    }

    fn as_i64(&self) -> Option<i64> {
        self.0.parse().ok()
    }

    fn as_f64(&self) -> Option<f64> {
        self.0
            .parse()
            .ok()
            .filter(|double: &f64| double.is_finite())
    }

    fn as_str(&self) -> Cow<'_, str> {
        Cow::Borrowed(self.0)
    }

    fn to_number(&self) -> Cow<'_, Number> {
        Cow::Owned(self.0.parse().unwrap_or_else(|_| 0.into()))
    }

    fn is_integer(&self) -> bool {
        self.0.bytes().all(|byte| byte.is_ascii_digit()) || Decimal::of(self.0).is_integer()
    }
}

/// Whether two of `items`, which are those of `list`, are equal. It takes eight bytes for each until it finds a pair.
pub fn has_equal_items<'a>(
    list: JsonSlice<'a>,
    items: impl Iterator<Item = JsonSlice<'a>>,
) -> bool {
    let canonical = |offset: u32| {
        let mut text = Vec::new();
        if let Some(item) = list.at(offset as usize) {
            item.push_canonical(&mut text);
        }
        text
    };
    let has_pair = |seen: &mut [(u32, u32)]| {
        seen.sort_unstable();
        seen.chunk_by(|one, other| one.0 == other.0).any(|alike| {
            (1..alike.len()).any(|at| {
                let own = canonical(alike[at].1);
                alike[..at].iter().any(|other| canonical(other.1) == own)
            })
        })
    };
    // Its key is secret, so no caller can make many items look alike.
    let hasher = RandomState::new();
    let mut seen = Vec::new();
    let mut text = Vec::new();
    for item in items {
        text.clear();
        item.push_canonical(&mut text);
        seen.push((hasher.hash_one(&text) as u32, list.offset_of(item) as u32));
        if seen.len().is_power_of_two() && has_pair(&mut seen) {
            return true;
        }
    }
    has_pair(&mut seen)
}
