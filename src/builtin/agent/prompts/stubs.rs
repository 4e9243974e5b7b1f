//! Typed Python stubs of tools, for a model to read. They are never run.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::builtin::scope::{Found, python_name};
use crate::spec::Definitions;
use crate::support::text;

/// Past this size, further types are just `dict`.
const MAX_TYPES_BYTES: usize = 24 << 10;
const MAX_DEPTH: usize = 4;
/// Bounds the work on one tool, whatever its unions do.
const MAX_VISITS: usize = 500;
const MAX_CHOICES: usize = 12;
const MAX_FIELDS: usize = 60;

#[derive(Default)]
struct Writer<'a> {
    types: String,
    /// The class of each schema, by its address.
    classes: HashMap<*const Value, String>,
    names: HashSet<String>,
    visits: usize,
    definitions: Option<&'a Definitions>,
}

/// One class for each service, after the `TypedDict`s that they use.
pub fn of(tools: &[Found]) -> String {
    let mut writer = Writer::default();
    let mut services: Vec<(&str, String)> = Vec::new();
    writer.names.extend(
        tools
            .iter()
            .map(|(endpoint, _)| python_name(&endpoint.name))
            .chain(["Any", "Literal", "RpcError"].map(str::to_owned)),
    );
    for found in tools {
        let name = found.0.name.as_str();
        let method = writer.method(found);
        match services.iter_mut().find(|(known, _)| *known == name) {
            Some((_, methods)) => *methods += &method,
            None => services.push((name, method)),
        }
    }
    let services = services
        .iter()
        .map(|(name, methods)| format!("class {}:  # a global{methods}\n", python_name(name)));
    format!("{}{}", writer.types, Vec::from_iter(services).join("\n"))
}

impl<'a> Writer<'a> {
    fn method(&mut self, (_, route): &'a Found) -> String {
        let Some(method) = route.spec() else {
            return String::new();
        };
        let definitions: &'a Definitions = &route.service.spec.definitions;
        self.definitions = Some(definitions);
        self.visits = 0;
        let mut params = Vec::new();
        let mut notes = vec![line(&route.tool.summary, 300)];
        notes.extend(
            Some(line(&method.description, 300))
                .filter(|more| !more.starts_with(notes[0].trim_end_matches('…'))),
        );
        for (key, name, is_required) in route.tool.params() {
            let Some(param) = method.params.iter().find(|param| param.name == name) else {
                continue;
            };
            let schema = definitions.get(&param.schema);
            let kind = self.type_of(schema, key, 0);
            params.push(format!(
                "{}: {kind}{}",
                python_name(key),
                if is_required { "" } else { " = ..." }
            ));
            notes.extend(
                Some(self.remark(&param.description, schema))
                    .filter(|remark| !remark.is_empty())
                    .map(|remark| format!("{}: {remark}", python_name(key))),
            );
        }
        notes.extend(
            (!method.errors.is_empty())
                .then(|| format!("Errors: {}", line(&method.errors.join("; "), 300))),
        );
        notes.retain(|note| !note.is_empty());
        let result = method.result.as_ref().map_or("Any".into(), |result| {
            self.type_of(
                definitions.get(&result.schema),
                &format!("{} result", route.name),
                0,
            )
        });
        let star = if params.is_empty() { "" } else { "*, " };
        let effect = if route.tool.is_read_only {
            "reads"
        } else {
            "may write"
        };
        format!(
            "\n    def {}({star}{}) -> {result}:  # {effect}\n        \"\"\"{} \"\"\"",
            python_name(&route.name),
            params.join(", "),
            notes.join("\n        ")
        )
    }

    /// What a type cannot say about a value.
    fn remark(&self, description: &str, schema: &'a Value) -> String {
        let look_up = |keyword| {
            self.definitions
                .and_then(|definitions| definitions.look_up(schema, keyword))
        };
        let prose = Some(description)
            .filter(|own| !own.is_empty())
            .or_else(|| look_up("description")?.as_str());
        let facts = ["format", "pattern", "minimum", "maximum", "default"]
            .into_iter()
            .filter_map(|keyword| Some(format!("({keyword} {})", look_up(keyword)?)));
        Vec::from_iter(
            prose
                .map(str::to_owned)
                .into_iter()
                .chain(facts)
                .map(|part| line(&part, 160)),
        )
        .join(" ")
    }

    fn type_of(&mut self, schema: &'a Value, name: &str, depth: usize) -> String {
        self.visits += 1;
        let Some(definitions) = self.definitions.filter(|_| self.visits <= MAX_VISITS) else {
            return "Any".into();
        };
        if let Some(class) = self.classes.get(&std::ptr::from_ref(schema)) {
            return class.clone();
        }
        let list = |keyword: &str| schema[keyword].as_array().map(Vec::as_slice);
        let choices = schema
            .get("const")
            .map(std::slice::from_ref)
            .or(list("enum"));
        if let Some(choices) = choices.filter(|choices| (1..=MAX_CHOICES).contains(&choices.len()))
            && let Some(literals) = choices.iter().map(literal).collect::<Option<Vec<_>>>()
        {
            return format!("Literal[{}]", literals.join(", "));
        }
        let fields = self.fields(schema, 0);
        if let Some(target) =
            Definitions::target(schema).filter(|_| schema.get("properties").is_none())
        {
            return self.type_of(definitions.get(target), target, depth);
        }
        let kinds = Vec::from_iter(
            schema["type"]
                .as_str()
                .into_iter()
                .chain(list("type").into_iter().flatten().filter_map(Value::as_str)),
        );
        let mut branches = match (list("anyOf").or(list("oneOf")), list("allOf")) {
            (_, Some([only])) if schema.get("properties").is_none() => {
                vec![self.type_of(only, name, depth)]
            }
            _ if !fields.is_empty() => vec![self.class(schema, name, &fields, depth)],
            (Some(branches), _) => branches
                .iter()
                .take(MAX_CHOICES)
                .map(|branch| self.type_of(branch, name, depth))
                .collect(),
            (_, Some([first, ..])) if kinds.is_empty() => vec![self.type_of(first, name, depth)],
            _ => kinds
                .iter()
                .map(|kind| self.plain(schema, kind, name, depth))
                .collect(),
        };
        branches.extend(kinds.contains(&"null").then(|| "None".into()));
        let mut seen = HashSet::new();
        branches.retain(|branch| seen.insert(branch.clone()));
        if branches.is_empty() || seen.contains("Any") {
            "Any".into()
        } else {
            branches.join(" | ")
        }
    }

    fn plain(&mut self, schema: &'a Value, kind: &str, name: &str, depth: usize) -> String {
        match kind {
            "string" => "str".into(),
            "integer" => "int".into(),
            "number" => "float".into(),
            "boolean" => "bool".into(),
            "null" => "None".into(),
            "array" | "object" if depth >= 2 * MAX_DEPTH => "Any".into(),
            "array" => format!("list[{}]", self.type_of(&schema["items"], name, depth + 1)),
            _ => format!(
                "dict[str, {}]",
                self.type_of(&schema["additionalProperties"], name, depth + 1)
            ),
        }
    }

    /// Its properties and those of all that it extends, each with whether it is required.
    fn fields(&mut self, schema: &'a Value, depth: usize) -> Vec<(&'a str, &'a Value, bool)> {
        self.visits += usize::from(depth > 0);
        let is_required = |key: &str| {
            schema["required"]
                .as_array()
                .is_some_and(|keys| keys.iter().any(|other| other == key))
        };
        let own = schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .take(MAX_FIELDS);
        let mut fields =
            Vec::from_iter(own.map(|(key, field)| (key.as_str(), field, is_required(key))));
        let target = Definitions::target(schema)
            .zip(self.definitions)
            .map(|(target, definitions)| definitions.get(target));
        for part in schema["allOf"]
            .as_array()
            .into_iter()
            .flatten()
            .chain(target)
        {
            if depth < 2 * MAX_DEPTH && self.visits <= MAX_VISITS {
                let inherited = self
                    .fields(part, depth + 1)
                    .into_iter()
                    .filter(|(key, ..)| fields.iter().all(|(own, ..)| own != key));
                fields.extend(Vec::from_iter(inherited.map(
                    |(key, field, was_required)| (key, field, was_required || is_required(key)),
                )));
            }
        }
        fields
    }

    fn class(
        &mut self,
        schema: &'a Value,
        name: &str,
        fields: &[(&'a str, &'a Value, bool)],
        depth: usize,
    ) -> String {
        if depth >= MAX_DEPTH || self.types.len() > MAX_TYPES_BYTES {
            return "dict".into();
        }
        let words = name
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .take(6);
        let stem =
            python_name(&String::from_iter(words.map(|word| {
                word[..1].to_uppercase() + &word[1..word.len().min(60)]
            })));
        let mut numbered = (1..).map(|number| {
            if number == 1 {
                stem.clone()
            } else {
                format!("{stem}{number}")
            }
        });
        let class = numbered
            .find(|class| self.names.insert(class.clone()))
            .unwrap_or_default();
        self.classes
            .insert(std::ptr::from_ref(schema), class.clone());

        let has_plain_keys = fields.iter().all(|(key, ..)| python_name(key) == *key);
        let mut body = String::new();
        for &(key, field, is_required) in fields {
            let kind = self.type_of(field, key, depth + 1);
            let kind = if is_required {
                kind
            } else {
                format!("NotRequired[{kind}]")
            };
            let remark = Some(self.remark("", field))
                .filter(|remark| !remark.is_empty())
                .map(|remark| format!("  # {remark}"))
                .unwrap_or_default();
            body += &if has_plain_keys {
                format!("    {key}: {kind}{remark}\n")
            } else {
                format!(
                    "    {}: {kind},{remark}\n",
                    Value::from(text::clip(key, 200))
                )
            };
        }
        self.types += &if has_plain_keys {
            format!("class {class}(TypedDict):\n{body}\n")
        } else {
            format!("{class} = TypedDict(\"{class}\", {{\n{body}}})\n\n")
        };
        class
    }
}

fn literal(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some("None".into()),
        Value::Bool(is_true) => Some(if *is_true { "True" } else { "False" }.into()),
        Value::Number(_) | Value::String(_) => {
            Some(value.to_string()).filter(|text| text.len() <= 100)
        }
        _ => None,
    }
}

/// Someone else's text as one line that can end neither a comment, a docstring nor a fence.
fn line(text: &str, limit: usize) -> String {
    let words = text::clip(text, 4 * limit)
        .replace('\\', "\\\\")
        .replace("\"\"\"", "'''")
        .replace("```", "`");
    let words = Vec::from_iter(
        words
            .split(|c: char| c.is_whitespace() || c.is_control())
            .filter(|word| !word.is_empty()),
    )
    .join(" ");
    text::clip(&words, limit).into()
}
