//! Which patterns may be advertised. A client that cannot compile one drops every tool.

/// Whether JavaScript's Unicode mode, which is the strictest, and Python both take `pattern`. It is known to
/// compile here, so only the syntax on which the engines differ is looked for.
pub fn is_portable(pattern: &str) -> bool {
    let mut rest = pattern;
    let mut is_in_class = false;
    let mut follows_quantifier = false;
    while let Some(first) = rest.chars().next() {
        let length = match (first, is_in_class) {
            ('\\', _) => escape_length(rest, is_in_class),
            ('[', false) => (!rest.starts_with("[]") && !rest.starts_with("[^]")).then_some(1),
            ('[', true) | (']' | '}', false) => None,
            ('-', true) => (!is_class_escape(&rest[1..])
                || pattern[..pattern.len() - rest.len()].ends_with(['[', '^']))
            .then_some(1),
            ('(', false) if rest.starts_with("(?") => rest.starts_with("(?:").then_some(3),
            ('*' | '+' | '{', false) if follows_quantifier => None,
            ('{', false) => count_length(rest),
            _ => Some(first.len_utf8()),
        };
        let Some(after) = length.and_then(|length| rest.get(length..)) else {
            return false;
        };
        follows_quantifier = !is_in_class && matches!(first, '*' | '+' | '?' | '{');
        is_in_class = if is_in_class {
            first != ']'
        } else {
            first == '['
        };
        rest = after;
    }
    true
}

fn is_class_escape(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        [b'\\', b'd' | b'D' | b's' | b'S' | b'w' | b'W', ..]
    )
}

fn escape_length(text: &str, is_in_class: bool) -> Option<usize> {
    let with_digits = |count: usize| {
        text.get(2..2 + count)?
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit())
            .then_some(2 + count)
    };
    match text.as_bytes().get(1)? {
        // A class such as `\w` cannot start a range.
        _ if is_class_escape(text) => {
            (!is_in_class || !text[2..].starts_with('-') || text[2..].starts_with("-]"))
                .then_some(2)
        }
        b'x' => with_digits(2),
        b'u' => with_digits(4),
        b'-' => is_in_class.then_some(2),
        b'b' | b'B' => (!is_in_class).then_some(2),
        other => br"fnrtv^$\.*+?()[]{}|/".contains(other).then_some(2),
    }
}

/// The length of `{n}`, `{n,}` or `{n,m}`.
fn count_length(text: &str) -> Option<usize> {
    let inside = text[1..].split_once('}')?.0;
    let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
    (!least.is_empty()
        && least
            .bytes()
            .chain(most.bytes())
            .all(|byte| byte.is_ascii_digit()))
    .then_some(inside.len() + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_syntax_is_portable() {
        for pattern in [
            r"^0x(?:0|[1-9a-f][0-9a-f]{0,63})$",
            r"^\d{4}-\d+?\.é\/$",
            r"[\w-][-\d][a\-z\]]\x41\u00e9{2,}",
            "[+*{}]+",
        ] {
            assert!(is_portable(pattern), "{pattern}");
        }
    }

    #[test]
    fn syntax_that_some_engine_refuses_is_not() {
        let escapes = [
            r"a\-b", r"\_", r"\x{41}", r"\p{L}", r"\Aa\z", r"[\w-.]", r"[a-\d]",
        ];
        for pattern in escapes.into_iter().chain([
            "a++",
            "a{2}+",
            "a{,2}",
            "a{b",
            "a]",
            "[[:alpha:]]",
            "[^]",
            "(?i)a",
            "(?=a)",
        ]) {
            assert!(!is_portable(pattern), "{pattern}");
        }
    }
}
