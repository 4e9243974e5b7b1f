//! Finding the line and column of values, given their JSON pointers.

use std::collections::HashMap;

use granit_parser::{Event, Parser};

use super::file::Text;
use super::position::{Locator, Position};
use crate::jsonrpc::raw::{self, Token};
use crate::spec::finding::escape;

/// The position of each pointer. One that leads through a YAML alias gets the alias's position.
pub fn locate(text: &Text, pointers: &[&str]) -> Vec<Position> {
    let mut walk = Walk::default();
    walk.wanted.extend(
        pointers
            .iter()
            .flat_map(|pointer| with_parents(pointer))
            .map(|pointer| (pointer, None)),
    );
    if text.is_json {
        let mut locator = Locator::new(&text.content);
        for (offset, token) in raw::tokens(text.content.as_bytes()) {
            let position = locator.advance_to(offset);
            match token {
                Token::Open => walk.open(text.content.as_bytes()[offset] == b'{', position),
                Token::Close => walk.close(),
                Token::Key(key) => {
                    walk.scalar(&String::from_utf8_lossy(&raw::unquote(key)), position)
                }
                Token::Scalar(_) => walk.scalar("", position),
            }
        }
    } else {
        for (event, span) in Parser::new_from_str(&text.content).map_while(Result::ok) {
            let position = Position::from(&span.start);
            match event {
                Event::MappingStart { .. } => walk.open(true, position),
                Event::SequenceStart { .. } => walk.open(false, position),
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => walk.close(),
                Event::Scalar { value, .. } => walk.scalar(&value, position),
                Event::Alias { .. } => walk.scalar("", position),
                _ => {}
            }
        }
    }
    let find = |pointer| with_parents(pointer).find_map(|pointer| *walk.wanted.get(pointer)?);
    pointers
        .iter()
        .map(|pointer| find(pointer).unwrap_or(Position::START))
        .collect()
}

/// `pointer`, then each pointer above it, ending with the root's.
pub fn with_parents(pointer: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(pointer), |pointer| Some(pointer.rsplit_once('/')?.0))
}

#[derive(Default)]
struct Walk<'a> {
    wanted: HashMap<&'a str, Option<Position>>,
    pointer: String,
    containers: Vec<Container>,
}

struct Container {
    is_object: bool,
    /// Nothing inside a container that is not wanted is wanted, so no pointers are built there.
    is_wanted: bool,
    pointer_length: usize,
    /// The keys and values seen so far.
    seen: usize,
}

impl Walk<'_> {
    /// Steps to the next key or value. A member's position is that of its key.
    fn scalar(&mut self, text: &str, position: Position) {
        let Some(container) = self
            .containers
            .last_mut()
            .filter(|container| container.is_wanted)
        else {
            return;
        };
        container.seen += 1;
        let step = match container.is_object {
            true if container.seen % 2 == 0 => return,
            true => escape(text),
            false => (container.seen - 1).to_string(),
        };
        self.pointer.truncate(container.pointer_length);
        self.pointer.extend(["/", &step]);
        if let Some(slot) = self.wanted.get_mut(self.pointer.as_str()) {
            *slot = Some(position);
        }
    }

    fn open(&mut self, is_object: bool, position: Position) {
        self.scalar("", position);
        let is_wanted = self.containers.last().is_none_or(|parent| parent.is_wanted)
            && self.wanted.contains_key(self.pointer.as_str());
        self.containers.push(Container {
            is_object,
            is_wanted,
            pointer_length: self.pointer.len(),
            seen: 0,
        });
    }

    fn close(&mut self) {
        self.containers.pop();
    }
}
