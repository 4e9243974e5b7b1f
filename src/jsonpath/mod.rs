//! JSONPath (RFC 9535) over JSON text. It builds no tree and keeps no list of matches, compares numbers exactly, and
//! stops when its `Effort` is spent.

mod filter;
mod parse;
mod select;

pub use select::Stop;

/// A query.
pub struct Path {
    /// Whether it starts at the value that a filter looks at, and not at the root.
    is_relative: bool,
    segments: Vec<Segment>,
}

struct Segment {
    selectors: Vec<Selector>,
    /// Whether it applies at any depth, as after `..`.
    is_descendant: bool,
    /// Where it starts in the query's text.
    offset: usize,
}

enum Selector {
    Name(String),
    Wildcard,
    Index(i64),
    Slice {
        start: Option<i64>,
        end: Option<i64>,
        step: i64,
    },
    Filter(Test),
}

/// What a filter asks of a value.
enum Test {
    Any(Vec<Test>),
    All(Vec<Test>),
    Not(Box<Test>),
    Exists(Path),
    Compare(Operand, Comparison, Operand),
    Matches {
        text: Operand,
        pattern: Operand,
        /// Whether the pattern must cover all of the text.
        is_whole: bool,
    },
}

#[derive(Clone, Copy)]
enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// What gives one value, or nothing.
enum Operand {
    /// Its JSON.
    Literal(String),
    /// The match of a query, if that has just one.
    Value(Path),
    Length(Box<Operand>),
    Count(Path),
}

impl Path {
    /// Whether it ends in a choice among the items of a collection, so that a lone match is just one of those.
    pub fn picks_items(&self) -> bool {
        let last = self.segments.last().map(|segment| &segment.selectors[..]);
        !matches!(last, None | Some([Selector::Name(_) | Selector::Index(_)]))
    }

    /// Whether it can have one match at most.
    fn is_singular(&self) -> bool {
        self.segments.iter().all(|segment| {
            !segment.is_descendant
                && matches!(
                    segment.selectors[..],
                    [Selector::Name(_) | Selector::Index(_)]
                )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::parse::PathError;
    use super::*;
    use crate::jsonrpc::JsonSlice;
    use crate::support::work::Effort;

    const SHOP: &str = r#"{"orders": [
        {"id": 9007199254740993, "to": "Zoë", "total": 10.50, "tags": ["a", "b"]},
        {"id": 9007199254740992, "to": "bob", "total": 3e0, "gift": null},
        {"id": 3, "to": "b.b", "tags": []}], "a b": {"id": 0}}"#;

    fn matches(path: &str, json: &str) -> Result<Vec<String>, PathError> {
        let mut found = Vec::new();
        let mut keep = |value: JsonSlice<'_>| {
            found.push(value.text().to_owned());
            Ok(())
        };
        let ended =
            Path::parse(path)?.select(JsonSlice::valid(json), &Effort::unlimited(), &mut keep);
        assert!(ended.is_ok());
        Ok(found)
    }

    #[test]
    fn each_kind_of_selector_picks_the_text_as_it_is_written() {
        for (path, expected) in [
            ("$.orders[0].total", "10.50"),
            ("$['a b'][\"id\"]", "0"),
            ("$.orders[-1, 0].to", r#""b.b" "Zoë""#),
            ("$.orders[::-2].to", r#""b.b" "Zoë""#),
            ("$.orders[1:].to", r#""bob" "b.b""#),
            ("$..tags[*]", r#""a" "b""#),
            ("$.orders[?@.id > 9007199254740992].to", r#""Zoë""#),
            (
                "$.orders[?@.total == 3 || @.total == 105e-1].to",
                r#""Zoë" "bob""#,
            ),
            ("$.orders[?@.gift && !(@.tags)].to", r#""bob""#),
            (
                "$.orders[?length(@.to) == 3 && count(@.tags.*) == 2].to",
                r#""Zoë""#,
            ),
            ("$.orders[?match(@.to, 'b\\\\.b')].id", "3"),
            ("$.orders[?search(@.to, 'o') && @.to >= 'a'].total", "3e0"),
            ("$.orders[?@.tags == $.orders[2].tags].id", "3"),
            ("$.orders[?value(@..gift) == null].to", r#""bob""#),
        ] {
            assert_eq!(matches(path, SHOP).unwrap().join(" "), expected, "{path}");
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_place() {
        let deep = format!("$[?{}@{}]", "(".repeat(100), ")".repeat(100));
        for (path, expected) in [
            ("$.orders[", "character 10: expected a name in quotes"),
            ("$.orders[?@.to = 'x']", "character 16: expected , or ]"),
            ("$.orders[?@.tags[*] == 'a']", "can have several matches"),
            ("$.orders[?size(@.tags) > 1]", "unknown function"),
            ("$.orders[?search(@.to, 'b (')]", "not a regular expression"),
            (&deep, "nested too deep"),
        ] {
            let error = matches(path, SHOP).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn a_query_that_multiplies_its_matches_stops_with_its_effort() {
        let nested = "[".repeat(100) + &"]".repeat(100);
        let path = Path::parse(&format!("${}", "..*".repeat(30))).unwrap();
        let ended = path.select(JsonSlice::valid(&nested), &Effort::tiny(0), &mut |_| Ok(()));
        assert!(matches!(ended, Err(Stop::Spent)));
    }
}
