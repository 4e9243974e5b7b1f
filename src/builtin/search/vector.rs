//! An embedding, at one byte for each dimension.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// Rounding to bytes moves a cosine by about a thousandth, and takes a quarter of the memory.
#[derive(PartialEq)]
pub struct Vector {
    parts: Box<[i8]>,
    length: f32,
}

impl Vector {
    pub fn of(embedding: &[f32]) -> Self {
        let largest = embedding
            .iter()
            .fold(0.0_f32, |largest, part| largest.max(part.abs()));
        Self::new(
            embedding
                .iter()
                .map(|part| (part / largest * 127.0).round() as i8)
                .collect(),
        )
    }

    /// The vector that `text` has given.
    pub fn parse(text: &str) -> Option<Self> {
        let bytes = STANDARD.decode(text).ok()?;
        Some(Self::new(bytes.into_iter().map(u8::cast_signed).collect()))
    }

    pub fn text(&self) -> String {
        STANDARD.encode(Vec::from_iter(
            self.parts.iter().map(|part| part.cast_unsigned()),
        ))
    }

    /// The cosine of their angle. It is 0 for vectors that cannot be compared.
    pub fn likeness(&self, other: &Self) -> f32 {
        let lengths = self.length * other.length;
        if self.parts.len() != other.parts.len() || lengths == 0.0 {
            return 0.0;
        }
        dot(&self.parts, &other.parts) / lengths
    }

    fn new(parts: Box<[i8]>) -> Self {
        Self {
            length: dot(&parts, &parts).sqrt(),
            parts,
        }
    }
}

fn dot(one: &[i8], other: &[i8]) -> f32 {
    let products = one
        .iter()
        .zip(other)
        .map(|(a, b)| i32::from(*a) * i32::from(*b));
    products.fold(0, i32::wrapping_add) as f32
}
