//! The keywords that compare values. jsonschema's own multiply exponents out, and search a list of choices one by one.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::jsonrpc::{Decimal, JsonKind, JsonSlice};

/// The keywords that `ExactRules` stands for.
pub const EXACT_KEYWORDS: [&str; 7] = [
    "const",
    "enum",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
];

/// One schema's rules on what a value is.
pub struct ExactRules(Vec<Rule>);

/// One of them. Each number is as it is written.
pub enum Rule {
    /// `const` or `enum`.
    OneOf(Choices),
    /// `minimum`.
    AtLeast(Box<str>),
    /// `maximum`.
    AtMost(Box<str>),
    /// `exclusiveMinimum`.
    Above(Box<str>),
    /// `exclusiveMaximum`.
    Below(Box<str>),
    /// `multipleOf`.
    MultipleOf(Box<str>),
}

/// The values that are allowed.
pub struct Choices {
    /// The keyword that lists them.
    pub keyword: &'static str,
    canonical: HashSet<Box<[u8]>>,
    has_containers: bool,
}

impl ExactRules {
    /// The rules among `keywords`.
    pub fn of(keywords: &Map<String, Value>) -> Self {
        let rule = |keyword: &'static str| {
            let value = keywords.get(keyword)?;
            let number = || Some(value.as_number()?.as_str().into());
            Some(match keyword {
                "const" => Rule::OneOf(Choices::new(keyword, std::slice::from_ref(value))),
                "enum" => Rule::OneOf(Choices::new(keyword, value.as_array()?)),
                "minimum" => Rule::AtLeast(number()?),
                "maximum" => Rule::AtMost(number()?),
                "exclusiveMinimum" => Rule::Above(number()?),
                "exclusiveMaximum" => Rule::Below(number()?),
                _ => Rule::MultipleOf(number()?),
            })
        };
        let mut rules = Vec::from_iter(EXACT_KEYWORDS.into_iter().filter_map(rule));
        rules.shrink_to_fit();
        Self(rules)
    }

    /// Those that `value` breaks.
    pub fn broken_by(&self, value: JsonSlice<'_>) -> impl Iterator<Item = &Rule> {
        let number = value.as_number();
        self.0
            .iter()
            .filter(move |rule| !rule.allows(value, number))
    }
}

impl Rule {
    /// `number` is the value of `value`, if that is one.
    fn allows(&self, value: JsonSlice<'_>, number: Option<Decimal<'_>>) -> bool {
        match self {
            Self::OneOf(choices) => choices.have(value),
            Self::AtLeast(bound) => number.is_none_or(|number| number >= Decimal::of(bound)),
            Self::AtMost(bound) => number.is_none_or(|number| number <= Decimal::of(bound)),
            Self::Above(bound) => number.is_none_or(|number| number > Decimal::of(bound)),
            Self::Below(bound) => number.is_none_or(|number| number < Decimal::of(bound)),
            Self::MultipleOf(step) => {
                number.is_none_or(|number| number.is_multiple_of(Decimal::of(step)))
            }
        }
    }
}

impl Choices {
    fn new(keyword: &'static str, values: &[Value]) -> Self {
        let texts = values.iter().map(Value::to_string);
        Self {
            keyword,
            canonical: texts
                .map(|text| canonical(JsonSlice::valid(&text)).into())
                .collect(),
            has_containers: values
                .iter()
                .any(|value| value.is_array() || value.is_object()),
        }
    }

    fn have(&self, value: JsonSlice<'_>) -> bool {
        let text = value.text();
        match value.kind() {
            JsonKind::Array | JsonKind::Object if !self.has_containers => false,
            JsonKind::String if !text.contains('\\') => self.canonical.contains(text.as_bytes()),
            _ => self.canonical.contains(canonical(value).as_slice()),
        }
    }
}

fn canonical(value: JsonSlice<'_>) -> Vec<u8> {
    let mut text = Vec::new();
    value.push_canonical(&mut text);
    text
}
