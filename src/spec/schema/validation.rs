//! Validating with jsonschema. Each definition is compiled by itself, when a value first reaches it, and all that
//! refer to it share that one copy.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::OnceLock;

use jsonschema::{Draft, Keyword, ValidationError};
use serde_json::{Map, Value, json};

use super::definitions::{Definitions, IN_PLACE, ON_PARTS, REF_PREFIX, subschemas};
use super::exact::{EXACT_KEYWORDS, ExactRules};
use super::instance::{InPlace, Instance};
use crate::jsonrpc::JsonSlice;
use crate::support::work::{Effort, Spent};

/// The keyword that stands for a `$ref` to a definition that is compiled by itself.
const LINK: &str = "x-link";

/// The keyword that holds the `EXACT_KEYWORDS`.
const EXACT: &str = "x-exact";

/// The keyword that holds the longest string against which a pattern is tried.
const MATCHABLE: &str = "x-matchable";

/// A match that backtracks cannot be stopped, and gives up at a million steps back.
const MAX_BACKTRACKED_BYTES: usize = 512 << 10;

/// One that looks around from every place in a string takes quadratic time.
const MAX_LOOKED_AROUND_BYTES: usize = 16 << 10;

/// Keywords that refuse nothing. Formats are among them, since real documents use them loosely.
const ANNOTATIONS: [&str; 10] = [
    "title",
    "description",
    "default",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
    "format",
    "contentEncoding",
    "contentMediaType",
];

/// A verdict that took more steps than this is remembered. Recursive unions would else take exponential time.
const REMEMBERED_STEPS: u64 = 256;

/// Why jsonschema refuses a schema.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(String);

/// Why a value is neither accepted nor refused.
#[derive(Debug)]
pub enum NoVerdict {
    /// The effort was spent first.
    Spent,
    /// A schema that it needs cannot be compiled.
    Unusable(SchemaError),
    /// A string in it has more than so many bytes, which is too long for its pattern.
    TooLong(usize),
}

impl From<Spent> for NoVerdict {
    fn from(Spent: Spent) -> Self {
        Self::Spent
    }
}

/// A compiled schema.
pub struct Validator {
    compiled: jsonschema::Validator<InPlace>,
    /// Whether one of its patterns can take milliseconds on a short string.
    may_backtrack: bool,
}

/// Stands for a definition, as it is read in one kind of place.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ValidatorId(usize);

/// The compiled definitions of one table, by `ValidatorId`.
#[derive(Default)]
pub struct Validators(OnceLock<Box<[Slot]>>);

type Slot = OnceLock<Result<Box<Validator>, SchemaError>>;

/// A copy of a table is made in order to change it, so it starts with none.
impl Clone for Validators {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// What becomes of a value that fits several branches of a `oneOf`.
#[derive(Clone, Copy, PartialEq)]
enum Overlap {
    /// Authors write `oneOf` for "any of these", and its branches often overlap.
    Accept,
    /// As written, inside a `not` or an `if`, where accepting more could make the whole refuse more.
    Refuse,
}

impl ValidatorId {
    fn new(index: usize, overlap: Overlap) -> Self {
        Self(2 * index + usize::from(overlap == Overlap::Refuse))
    }

    fn index(self) -> usize {
        self.0 / 2
    }

    fn overlap(self) -> Overlap {
        if self.0.is_multiple_of(2) {
            Overlap::Accept
        } else {
            Overlap::Refuse
        }
    }
}

impl Definitions {
    /// The validator of the schema `name`, or of the one that this merely refers to.
    pub fn validator_id(&self, name: &str) -> ValidatorId {
        let schema = self.get(name);
        let is_inert = |keyword: &String| keyword == "$ref" || ANNOTATIONS.contains(&&**keyword);
        let mut keywords = schema.as_object().into_iter().flat_map(Map::keys);
        match Self::target(schema) {
            Some(target) if keywords.all(is_inert) => self.validator_id(target),
            _ => ValidatorId::new(self.index_of(name), Overlap::Accept),
        }
    }

    /// Whether the definition `id` accepts `value`.
    pub fn accepts(
        &self,
        id: ValidatorId,
        value: JsonSlice<'_>,
        effort: &Effort,
    ) -> Result<bool, NoVerdict> {
        let validation = Validation::new(self, effort);
        validation.finish(validation.follow(id, value))
    }

    /// Whether `validator`, which `compile` has made, accepts `value`.
    pub fn accepts_by(
        &self,
        validator: &Validator,
        value: JsonSlice<'_>,
        effort: &Effort,
    ) -> Result<bool, NoVerdict> {
        let validation = Validation::new(self, effort);
        validation.finish(validation.apply(validator, value))
    }

    /// Compiles `schema`, but none of the definitions that it refers to.
    pub fn compile(&self, schema: Value) -> Result<Validator, SchemaError> {
        self.compile_as(schema, Overlap::Accept)
    }

    fn compile_as(&self, mut schema: Value, overlap: Overlap) -> Result<Validator, SchemaError> {
        let mut rewriter = Rewriter {
            definitions: self,
            wanted: Vec::new(),
            may_backtrack: false,
        };
        rewriter.rewrite(&mut schema, overlap, Refs::Linked);
        let mut bundled = Map::new();
        while let Some((id, refs)) = rewriter.wanted.pop() {
            bundled.entry(bundle_key(id, refs)).or_insert_with(|| {
                let mut definition = self.at(id.index()).clone();
                rewriter.rewrite(&mut definition, id.overlap(), refs);
                definition
            });
        }
        if !bundled.is_empty() {
            schema["$defs"] = bundled.into();
        }
        let compiled = jsonschema::options_for::<InPlace>()
            .with_draft(Draft::Draft202012)
            .with_pattern_cache(self.patterns.clone())
            .with_keyword(LINK, |_, id, _| {
                let id = id.as_u64().map_or(usize::MAX, |id| id as usize);
                Ok(Box::new(OwnKeyword::Link(ValidatorId(id))))
            })
            .with_keyword(MATCHABLE, |_, limit, _| {
                Ok(Box::new(OwnKeyword::Matchable(
                    limit.as_u64().unwrap_or(0) as usize
                )))
            })
            .with_keyword(EXACT, |_, keywords, _| {
                let rules = ExactRules::of(keywords.as_object().unwrap_or(&Map::new()));
                Ok(Box::new(OwnKeyword::Exact(rules)))
            })
            .offline()
            .build(&schema);
        Ok(Validator {
            compiled: compiled.map_err(|error| SchemaError(error.masked().to_string()))?,
            may_backtrack: rewriter.may_backtrack,
        })
    }

    fn validator(&self, id: ValidatorId, effort: &Effort) -> Result<&Validator, NoVerdict> {
        let slot = || self.validators.0.get()?.get(id.0);
        let compiled = match slot().and_then(OnceLock::get) {
            Some(compiled) => compiled,
            None => {
                effort.long_step()?;
                let count = 2 * (self.schemas.len() + 1);
                let empty = || (0..count).map(|_| OnceLock::new()).collect();
                let schema = || self.at(id.index()).clone();
                let compile = || self.compile_as(schema(), id.overlap()).map(Box::new);
                self.validators.0.get_or_init(empty)[id.0].get_or_init(compile)
            }
        };
        let unusable = |error: &SchemaError| NoVerdict::Unusable(error.clone());
        compiled.as_deref().map_err(unusable)
    }
}

/// One value's way through the definitions.
pub struct Validation<'a> {
    definitions: &'a Definitions,
    pub effort: &'a Effort,
    /// The verdicts that were costly, by definition and by the address of the value.
    remembered: RefCell<Option<HashMap<(ValidatorId, usize), bool>>>,
    /// The steps that those stand for, which no one has to take again.
    saved_steps: Cell<u64>,
    obstacle: Cell<Option<NoVerdict>>,
}

impl<'a> Validation<'a> {
    fn new(definitions: &'a Definitions, effort: &'a Effort) -> Self {
        Self {
            definitions,
            effort,
            remembered: RefCell::default(),
            saved_steps: Cell::default(),
            obstacle: Cell::default(),
        }
    }

    fn finish(&self, verdict: bool) -> Result<bool, NoVerdict> {
        self.effort.check()?;
        self.obstacle.take().map_or(Ok(verdict), Err)
    }

    fn follow(&self, id: ValidatorId, value: JsonSlice<'_>) -> bool {
        let key = (id, value.text().as_ptr().addr());
        if let Some(remembered) = &*self.remembered.borrow()
            && let Some(verdict) = remembered.get(&key)
        {
            return *verdict;
        }
        let validator = match self.definitions.validator(id, self.effort) {
            Ok(validator) => validator,
            Err(obstacle) => {
                self.obstacle.set(Some(obstacle));
                return false;
            }
        };
        let unsaved = || self.effort.steps() - self.saved_steps.get();
        let before = unsaved();
        let verdict = self.apply(validator, value);
        let cost = unsaved() - before;
        if cost > REMEMBERED_STEPS {
            self.saved_steps.set(self.saved_steps.get() + cost);
            let mut remembered = self.remembered.borrow_mut();
            remembered.get_or_insert_default().insert(key, verdict);
        }
        verdict
    }

    fn apply(&self, validator: &Validator, value: JsonSlice<'_>) -> bool {
        let step = match validator.may_backtrack {
            true => self.effort.long_step(),
            false => self.effort.step(),
        };
        let validation = Some(self);
        step.is_ok() && validator.compiled.is_valid(Instance { value, validation })
    }
}

enum OwnKeyword {
    Link(ValidatorId),
    Exact(ExactRules),
    Matchable(usize),
}

impl<'i> Keyword<'i, InPlace> for OwnKeyword {
    fn is_valid(&self, Instance { value, validation }: Instance<'i>) -> bool {
        match self {
            Self::Link(id) => validation.is_some_and(|validation| validation.follow(*id, value)),
            Self::Matchable(limit) => {
                let fits = value.as_str().is_none_or(|text| text.len() <= *limit);
                if let Some(validation) = validation.filter(|_| !fits) {
                    validation.obstacle.set(Some(NoVerdict::TooLong(*limit)));
                }
                fits
            }
            Self::Exact(rules) => {
                validation.is_none_or(|validation| validation.effort.step().is_ok())
                    && rules.broken_by(value).next().is_none()
            }
        }
    }

    fn validate(&self, instance: Instance<'i>) -> Result<(), ValidationError<'i>> {
        match self.is_valid(instance) {
            true => Ok(()),
            false => Err(ValidationError::custom("it does not fit the schema")),
        }
    }
}

/// What becomes of a `$ref`.
#[derive(Clone, Copy, PartialEq)]
enum Refs {
    Linked,
    /// It stays, since an `unevaluated` keyword must know what its target has looked at in the same value.
    BundledInPlace,
    /// It stays at any depth, since a key under `propertyNames` has no `Validation` to follow a link with.
    Bundled,
}

fn bundle_key(id: ValidatorId, refs: Refs) -> String {
    format!("{}-{}", id.0, refs as u8)
}

/// Turns a schema of the table into the one that jsonschema compiles.
struct Rewriter<'a> {
    definitions: &'a Definitions,
    /// The definitions that are to be bundled.
    wanted: Vec<(ValidatorId, Refs)>,
    may_backtrack: bool,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, schema: &mut Value, overlap: Overlap, mut refs: Refs) {
        let target = Definitions::target(schema).map(|name| self.definitions.index_of(name));
        let Some(keywords) = schema.as_object_mut() else {
            return;
        };
        keywords.retain(|keyword, _| !ANNOTATIONS.contains(&keyword.as_str()));
        if refs == Refs::Linked && keywords.keys().any(|key| key.starts_with("unevaluated")) {
            refs = Refs::BundledInPlace;
        }
        if overlap == Overlap::Accept {
            accept_overlap(keywords);
        }
        self.may_backtrack |= patterns_in(keywords).any(may_backtrack);
        for (keyword, value) in keywords.iter_mut() {
            let (overlap, refs) = match keyword.as_str() {
                "not" | "if" => (Overlap::Refuse, refs),
                "propertyNames" => (overlap, Refs::Bundled),
                other if IN_PLACE.contains(&other) => (overlap, refs),
                other if ON_PARTS.contains(&other) && refs == Refs::Bundled => (overlap, refs),
                other if ON_PARTS.contains(&other) => (overlap, Refs::Linked),
                _ => continue,
            };
            for child in subschemas(keyword, value) {
                self.rewrite(child, overlap, refs);
            }
        }
        guard_pattern(keywords);
        let exact = EXACT_KEYWORDS.map(|keyword| keywords.remove_entry(keyword));
        let exact = Map::from_iter(exact.into_iter().flatten());
        if !exact.is_empty() {
            keywords.insert(EXACT.into(), exact.into());
        }
        match target.map(|index| ValidatorId::new(index, overlap)) {
            Some(id) if refs == Refs::Linked => {
                keywords.remove("$ref");
                keywords.insert(LINK.into(), id.0.into());
            }
            Some(id) => {
                keywords["$ref"] = format!("{REF_PREFIX}{}", bundle_key(id, refs)).into();
                self.wanted.push((id, refs));
            }
            None => {}
        }
    }
}

fn accept_overlap(keywords: &mut Map<String, Value>) {
    let Some(branches) = keywords.remove("oneOf") else {
        return;
    };
    if !keywords.contains_key("anyOf") {
        keywords.insert("anyOf".into(), branches);
    } else if let Value::Array(all) = keywords.entry("allOf").or_insert(json!([])) {
        all.push(json!({"anyOf": branches}));
    }
}

fn patterns_in(keywords: &Map<String, Value>) -> impl Iterator<Item = &str> {
    let of_keys = keywords.get("patternProperties").and_then(Value::as_object);
    let of_keys = of_keys.into_iter().flat_map(Map::keys).map(String::as_str);
    of_keys.chain(keywords.get("pattern").and_then(Value::as_str))
}

/// Keeps a `pattern` that backtracks from being tried against a string that is too long for it.
fn guard_pattern(keywords: &mut Map<String, Value>) {
    let Some(pattern) = keywords
        .get("pattern")
        .and_then(Value::as_str)
        .filter(|pattern| may_backtrack(pattern))
    else {
        return;
    };
    let looks_around = ["(?=", "(?!", "(?<=", "(?<!"]
        .iter()
        .any(|start| pattern.contains(start));
    let limit = if looks_around && !pattern.starts_with('^') {
        MAX_LOOKED_AROUND_BYTES
    } else {
        MAX_BACKTRACKED_BYTES
    };
    let guarded =
        serde_json::json!({"if": {MATCHABLE: limit}, "then": {"pattern": pattern}, "else": false});
    keywords.remove("pattern");
    if let Value::Array(parts) = keywords.entry("allOf").or_insert(Value::Array(Vec::new())) {
        parts.push(guarded);
    }
}

/// Whether `pattern` may look around or refer back. Any other is matched in linear time.
fn may_backtrack(pattern: &str) -> bool {
    let is_special = |window: &[u8; 2]| matches!(window, [b'\\', b'1'..=b'9' | b'k' | b'b' | b'B']);
    pattern.replace("(?:", "").contains("(?") || pattern.as_bytes().array_windows().any(is_special)
}
