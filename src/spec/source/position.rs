//! Lines and columns in a text.

use std::fmt;

use granit_parser::Marker;

/// A line and a column, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };
}

impl From<&Marker> for Position {
    fn from(marker: &Marker) -> Self {
        Self {
            line: marker.line(),
            column: marker.col() + 1,
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

/// Turns rising byte offsets into positions, reading the text once.
pub struct Locator<'a> {
    text: &'a [u8],
    offset: usize,
    position: Position,
}

impl<'a> Locator<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text: text.as_bytes(),
            offset: 0,
            position: Position::START,
        }
    }

    pub fn advance_to(&mut self, offset: usize) -> Position {
        for &byte in self.text.get(self.offset..offset).unwrap_or_default() {
            match byte {
                b'\n' => {
                    self.position = Position {
                        line: self.position.line + 1,
                        column: 1,
                    }
                }
                0x80..=0xBF => {}
                _ => self.position.column += 1,
            }
        }
        self.offset = offset;
        self.position
    }
}
