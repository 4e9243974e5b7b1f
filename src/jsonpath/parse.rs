//! Reading a query.

use serde_json::Value;

use super::filter;
use super::{Comparison, Operand, Path, Segment, Selector, Test};
use crate::jsonrpc::JsonSlice;

const MAX_NESTING: usize = 32;
const MAX_SEGMENTS: usize = 64;

/// The integers that every implementation can hold.
const MAX_INTEGER: i64 = (1 << 53) - 1;

const COMPARISONS: [(&str, Comparison); 6] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("<=", Comparison::LessOrEqual),
    (">=", Comparison::GreaterOrEqual),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
];

/// Why some text is no query.
#[derive(Debug, thiserror::Error)]
#[error("at character {position}: {cause}")]
pub struct PathError {
    position: usize,
    cause: &'static str,
}

type Parsed<T> = Result<T, PathError>;

/// A part of a filter, before it is known whether it is compared or tested.
enum Term {
    Query(Path),
    Operand(Operand),
    Test(Test),
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    nesting: usize,
}

impl Path {
    /// The query that `text` is.
    pub fn parse(text: &str) -> Parsed<Self> {
        let mut parser = Parser {
            text,
            rest: text,
            nesting: 0,
        };
        parser.expect("$", "expected $")?;
        let path = parser.path(false)?;
        match parser.rest {
            "" => Ok(path),
            _ => parser.fail("expected . or ["),
        }
    }
}

impl<'a> Parser<'a> {
    fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    fn fail<T>(&self, cause: &'static str) -> Parsed<T> {
        let position = 1 + self.text[..self.offset()].chars().count();
        Err(PathError { position, cause })
    }

    fn take(&mut self, token: &str) -> bool {
        let after = self.rest.strip_prefix(token);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn skip_blanks(&mut self) {
        self.take_while(|c| matches!(c, ' ' | '\t' | '\n' | '\r'));
    }

    /// Takes `token` with the blanks around it.
    fn take_spaced(&mut self, token: &str) -> bool {
        self.skip_blanks();
        let is_there = self.take(token);
        self.skip_blanks();
        is_there
    }

    fn expect(&mut self, token: &str, cause: &'static str) -> Parsed<()> {
        if self.take(token) {
            Ok(())
        } else {
            self.fail(cause)
        }
    }

    /// The segments after `$` or `@`.
    fn path(&mut self, is_relative: bool) -> Parsed<Path> {
        let mut segments = Vec::new();
        loop {
            let before = self.rest;
            self.skip_blanks();
            if !self.rest.starts_with(['.', '[']) {
                self.rest = before;
                return Ok(Path {
                    is_relative,
                    segments,
                });
            }
            if segments.len() == MAX_SEGMENTS {
                return self.fail("it has too many steps");
            }
            segments.push(self.segment()?);
        }
    }

    fn segment(&mut self) -> Parsed<Segment> {
        let offset = self.offset();
        let is_descendant = self.take("..");
        let selectors = if self.take("[") {
            self.selectors()?
        } else if !is_descendant && !self.take(".") {
            return self.fail("expected . or [");
        } else if self.take("*") {
            vec![Selector::Wildcard]
        } else if self
            .rest
            .starts_with(|c: char| is_name(c) && !c.is_ascii_digit())
        {
            vec![Selector::Name(self.take_while(is_name).into())]
        } else {
            return self.fail("expected a name; write any other key as ['key']");
        };
        Ok(Segment {
            selectors,
            is_descendant,
            offset,
        })
    }

    fn selectors(&mut self) -> Parsed<Vec<Selector>> {
        self.skip_blanks();
        let mut selectors = vec![self.selector()?];
        while self.take_spaced(",") {
            selectors.push(self.selector()?);
        }
        self.expect("]", "expected , or ]")?;
        Ok(selectors)
    }

    fn selector(&mut self) -> Parsed<Selector> {
        if self.rest.starts_with(['\'', '"']) {
            return self.string().map(Selector::Name);
        }
        if self.take("*") {
            return Ok(Selector::Wildcard);
        }
        if self.take("?") {
            return self.any().map(Selector::Filter);
        }
        let start = self.integer()?;
        match (start, self.take_spaced(":")) {
            (Some(index), false) => Ok(Selector::Index(index)),
            (None, false) => {
                self.fail("expected a name in quotes, an index, a slice, * or a ?filter")
            }
            (_, true) => {
                let end = self.integer()?;
                let step = if self.take_spaced(":") {
                    self.integer()?
                } else {
                    None
                };
                let step = step.unwrap_or(1);
                Ok(Selector::Slice { start, end, step })
            }
        }
    }

    fn integer(&mut self) -> Parsed<Option<i64>> {
        let text = self.take_while(|c| c == '-' || c.is_ascii_digit());
        match text.parse::<i64>() {
            _ if text.is_empty() => Ok(None),
            Ok(integer)
                if integer.to_string() == text && integer.unsigned_abs() <= MAX_INTEGER as u64 =>
            {
                Ok(Some(integer))
            }
            _ => self.fail("expected an integer of up to 15 digits, with no 0 in front"),
        }
    }

    /// A string in either kind of quotes. It is read as JSON, whose escapes it has.
    fn string(&mut self) -> Parsed<String> {
        let mut chars = self.rest.chars();
        let quote = chars.next();
        let mut json = String::from('"');
        loop {
            match (chars.next(), quote) {
                (None, _) => return self.fail("a string has no end"),
                (own, _) if own == quote => break,
                (Some('"'), _) => json += "\\\"",
                (Some('\\'), Some('\'')) => match chars.next() {
                    Some('\'') => json.push('\''),
                    Some('"') => return self.fail("a string has a wrong escape"),
                    other => json.extend(['\\'].into_iter().chain(other)),
                },
                (Some('\\'), _) => json.extend(['\\'].into_iter().chain(chars.next())),
                (Some(other), _) => json.push(other),
            }
        }
        json.push('"');
        let content =
            serde_json::from_str(&json).or_else(|_| self.fail("a string has a wrong escape"))?;
        self.rest = chars.as_str();
        Ok(content)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MAX_NESTING {
            return self.fail("it is nested too deep");
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    /// Tests that `||` joins.
    fn any(&mut self) -> Parsed<Test> {
        self.nested(|parser| {
            let mut tests = vec![parser.all()?];
            while parser.take_spaced("||") {
                tests.push(parser.all()?);
            }
            Ok(Test::Any(tests))
        })
    }

    /// Tests that `&&` joins.
    fn all(&mut self) -> Parsed<Test> {
        let mut tests = vec![self.test()?];
        while self.take_spaced("&&") {
            tests.push(self.test()?);
        }
        Ok(Test::All(tests))
    }

    fn test(&mut self) -> Parsed<Test> {
        let is_negated = self.take_spaced("!");
        let test = if self.take("(") {
            let inner = self.any()?;
            self.expect(")", "expected )")?;
            inner
        } else {
            let left = self.term()?;
            let mut comparisons = COMPARISONS.into_iter().filter(|_| !is_negated);
            match (comparisons.find(|(sign, _)| self.take_spaced(sign)), left) {
                (Some((_, comparison)), left) => {
                    Test::Compare(self.as_operand(left)?, comparison, self.operand()?)
                }
                (None, Term::Query(path)) => Test::Exists(path),
                (None, Term::Test(test)) => test,
                (None, Term::Operand(_)) => return self.fail("expected a comparison, such as =="),
            }
        };
        Ok(if is_negated {
            Test::Not(test.into())
        } else {
            test
        })
    }

    fn operand(&mut self) -> Parsed<Operand> {
        let term = self.term()?;
        self.as_operand(term)
    }

    fn as_operand(&self, term: Term) -> Parsed<Operand> {
        match term {
            Term::Operand(operand) => Ok(operand),
            Term::Query(path) if path.is_singular() => Ok(Operand::Value(path)),
            Term::Query(_) => self.fail("a query that can have several matches is no value; filter it, as in @.list[?@ == 1]"),
            Term::Test(_) => self.fail("a test is no value"),
        }
    }

    fn query(&mut self) -> Parsed<Path> {
        match self.term()? {
            Term::Query(path) => Ok(path),
            _ => self.fail("expected a query"),
        }
    }

    fn term(&mut self) -> Parsed<Term> {
        let literal = |json: String| Term::Operand(Operand::Literal(json));
        if self.take("@") {
            return self.path(true).map(Term::Query);
        }
        if self.take("$") {
            return self.path(false).map(Term::Query);
        }
        if self.rest.starts_with(['\'', '"']) {
            return Ok(literal(Value::from(self.string()?).to_string()));
        }
        let word = self.take_while(|c| c.is_ascii_alphanumeric() || "+-._".contains(c));
        if self.take("(") {
            return self.nested(|parser| parser.function(word));
        }
        match serde_json::from_str::<Value>(word) {
            Ok(_) => Ok(literal(word.into())),
            Err(_) => self.fail("expected @, $, a function, a number or a string in quotes"),
        }
    }

    /// The arguments and the end of a call of the function `name`.
    fn function(&mut self, name: &str) -> Parsed<Term> {
        self.skip_blanks();
        let term = match name {
            "length" => Term::Operand(Operand::Length(self.operand()?.into())),
            "count" => Term::Operand(Operand::Count(self.query()?)),
            "value" => Term::Operand(Operand::Value(self.query()?)),
            "match" | "search" => {
                let text = self.operand()?;
                if !self.take_spaced(",") {
                    return self.fail("expected a comma and a pattern");
                }
                let pattern = self.operand()?;
                // RFC 9535 has it match nothing, which would pass for an answer.
                if let Operand::Literal(json) = &pattern
                    && JsonSlice::valid(json)
                        .as_str()
                        .is_some_and(|text| filter::compile(&text, false).is_none())
                {
                    return self.fail(
                        "the pattern is not a regular expression, or looks around or refers back",
                    );
                }
                Term::Test(Test::Matches {
                    text,
                    pattern,
                    is_whole: name == "match",
                })
            }
            _ => {
                return self
                    .fail("unknown function; there are length, count, value, match and search");
            }
        };
        self.skip_blanks();
        self.expect(")", "expected )")?;
        Ok(term)
    }
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii()
}
