//! Wording errors and logs: suggestions, excerpts and quantities.

use std::borrow::Cow;

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text[..offset.min(text.len())]).count()
}

/// The candidate that `wanted` most likely means, if any is close.
pub fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = fold(wanted);
    let likeness = |candidate: &str| {
        let candidate = fold(candidate);
        let by_edits = strsim::normalized_damerau_levenshtein(&wanted, &candidate);
        let is_part = wanted.len().min(candidate.len()) >= 2
            && (candidate.contains(&wanted) || wanted.contains(&candidate));
        if is_part {
            0.5 + by_edits / 2.0
        } else {
            by_edits
        }
    };
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(score, _)| *score >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)))
        .map(|(_, candidate)| candidate)
}

/// Whether one name is the other but for case, punctuation or a slip of the pen.
pub fn is_slip(one: &str, other: &str) -> bool {
    let one = fold(one);
    let other = fold(other);
    let tolerated = match one.len().min(other.len()) {
        0..=2 => 0,
        3..=7 => 1,
        _ => 2,
    };
    one.len().abs_diff(other.len()) <= tolerated && strsim::osa_distance(&one, &other) <= tolerated
}

/// The letters and digits at the start of `name`, so that a huge name costs no more than a short one.
fn fold(name: &str) -> String {
    name.chars()
        .take(80)
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// A clause to follow "unknown X": the nearest candidate, or else the first few.
pub fn suggestion<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 20;
    let mut candidates: Vec<&str> = candidates.into_iter().collect();
    if let Some(name) = nearest(wanted, candidates.iter().copied()) {
        return format!(" (did you mean {name:?}?)");
    }
    candidates.sort_unstable();
    candidates.dedup();
    match candidates.len() {
        0 => " (there are none)".into(),
        1..=SHOWN => format!(" (known: {})", candidates.join(", ")),
        count => format!(
            " (known: {} and {} more)",
            candidates[..SHOWN].join(", "),
            count - SHOWN
        ),
    }
}

/// At most `limit` bytes of `text`, with an ellipsis where it was cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let end = text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()));
    Cow::Owned(format!("{}…", text[..end].trim_end()))
}

/// The start of someone else's text, quoted and escaped, for an error or a log line.
pub fn excerpt(text: impl AsRef<[u8]>) -> String {
    let bytes = text.as_ref();
    format!(
        "{:?}",
        clip(
            &String::from_utf8_lossy(&bytes[..bytes.len().min(400)]),
            200
        )
    )
}

/// `text` with its control characters escaped, so that it cannot steer a terminal or forge a log line.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() {
            safe.extend(c.escape_default())
        } else {
            safe.push(c)
        }
    }
    safe
}

/// A number with its noun, such as `2 tools`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A byte count in the largest unit that divides it.
pub fn size(bytes: usize) -> String {
    match bytes.trailing_zeros() {
        20.. => format!("{} MiB", bytes >> 20),
        10.. => format!("{} KiB", bytes >> 10),
        _ => format!("{bytes} bytes"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggestions_cover_typos_case_and_parts() {
        let known = ["order_get", "order_create", "timeout"];
        assert_eq!(nearest("timeuot", known), Some("timeout"));
        assert_eq!(nearest("OrderGet", known), Some("order_get"));
        assert_eq!(nearest("create", known), Some("order_create"));
        assert_eq!(
            suggestion("zzz", known),
            " (known: order_create, order_get, timeout)"
        );
    }

    #[test]
    fn clipping_respects_characters() {
        assert_eq!(clip("ééééé", 8), "éé…");
        assert_eq!(clip("éé", 4), "éé");
    }
}
