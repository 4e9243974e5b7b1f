//! Text helpers that every layer shares: reading files as people save them, and wording errors.

use std::borrow::Cow;
use std::fs;
use std::io::{ErrorKind, Read};
use std::path::Path;

/// Reads a regular file of at most `limit` bytes. The error is the cause alone, without the path.
pub fn read_file(path: &Path, limit: usize) -> Result<String, String> {
    let explain = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => format!("no such file{}", similar_file(path)),
        _ => error.to_string(),
    };
    if fs::metadata(path).map_err(explain)?.is_dir() {
        return Err("it is a folder, not a file".into());
    }
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(explain)?;
    if bytes.len() > limit {
        return Err(format!("it is larger than the limit of {}", size(limit)));
    }
    decode(bytes)
}

fn similar_file(path: &Path) -> String {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(1000);
    let names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let same_stem =
        names.iter().map(String::as_str).find(|name| Path::new(name).file_stem() == path.file_stem());
    let wanted = path.file_name().unwrap_or_default().to_string_lossy();
    same_stem
        .or_else(|| nearest(&wanted, names.iter().map(String::as_str)))
        .map(|name| format!(" (did you mean {}?)", path.with_file_name(name).display()))
        .unwrap_or_default()
}

/// Decodes UTF-8 or UTF-16, drops a byte order mark and ends every line with `\n`.
pub fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let text = match bytes.as_slice() {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => decode_utf16(&bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => decode_utf16(&bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            format!("line {} is not UTF-8; save the file as UTF-8", line_at(valid, valid.len()))
        })?,
    };
    if !text.starts_with('\u{feff}') && !text.contains('\r') {
        return Ok(text);
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.ok().filter(|_| rest.is_empty()).ok_or_else(|| "it is neither UTF-8 nor UTF-16 text".into())
}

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
        if is_part { 0.5 + by_edits / 2.0 } else { by_edits }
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
    let (one, other) = (fold(one), fold(other));
    let tolerated = match one.len().min(other.len()) {
        0..=2 => 0,
        3..=7 => 1,
        _ => 2,
    };
    one.len().abs_diff(other.len()) <= tolerated && strsim::osa_distance(&one, &other) <= tolerated
}

/// The letters and digits at the start of `name`, so that a huge name costs no more than a short one.
fn fold(name: &str) -> String {
    name.chars().take(80).filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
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
        count => format!(" (known: {} and {} more)", candidates[..SHOWN].join(", "), count - SHOWN),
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
    format!("{:?}", clip(&String::from_utf8_lossy(&bytes[..bytes.len().min(400)]), 200))
}

/// `text` with its control characters escaped, so that it cannot steer a terminal or forge a log line.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { safe.extend(c.escape_default()) } else { safe.push(c) }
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
    fn every_way_to_save_a_file_reads_alike() {
        let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
        for bytes in [
            "a\né".into(),
            "\u{feff}a\r\né".into(),
            "a\ré".into(),
            utf16("\u{feff}a\r\né", u16::to_le_bytes),
            utf16("\u{feff}a\né", u16::to_be_bytes),
            utf16("a\né", u16::to_le_bytes),
        ] {
            assert_eq!(decode(bytes).unwrap(), "a\né");
        }
        assert_eq!(decode(b"a\n\xe9".into()).unwrap_err(), "line 2 is not UTF-8; save the file as UTF-8");
    }

    #[test]
    fn suggestions_cover_typos_case_and_parts() {
        let known = ["order_get", "order_create", "timeout"];
        assert_eq!(nearest("timeuot", known), Some("timeout"));
        assert_eq!(nearest("OrderGet", known), Some("order_get"));
        assert_eq!(nearest("create", known), Some("order_create"));
        assert_eq!(suggestion("zzz", known), " (known: order_create, order_get, timeout)");
    }

    #[test]
    fn clipping_respects_characters() {
        assert_eq!(clip("ééééé", 8), "éé…");
        assert_eq!(clip("éé", 4), "éé");
    }
}
