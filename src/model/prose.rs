//! Finding what matters in a model's reply.

/// The reply after any reasoning that stands before it.
pub fn without_thoughts(reply: &str) -> &str {
    let has_thoughts = |(before, _): &(&str, &str)| {
        before.trim_start().starts_with("<think>") || !before.contains("```")
    };
    reply
        .split_once("</think>")
        .filter(has_thoughts)
        .map_or(reply, |(_, rest)| rest)
        .trim()
}

/// The script in a reply: its one fenced block of Python, or without fences all of it. `None` if there are several
/// or a block has no end, since neither half a script nor a made-up example of its output must ever run.
pub fn script_in(reply: &str) -> Option<String> {
    let mut blocks = Vec::new();
    let mut lines = reply.lines();
    while let Some(line) = lines.next() {
        let Some((before, after)) = line.split_once("```").filter(|(_, after)| {
            after
                .trim_matches('`')
                .trim()
                .chars()
                .all(char::is_alphanumeric)
        }) else {
            continue;
        };
        let indent = if before.trim().is_empty() { before } else { "" };
        let mut block = String::new();
        loop {
            match lines.next()? {
                end if end.trim().starts_with("```") && end.trim().trim_matches('`').is_empty() => {
                    break;
                }
                line => block.extend([line.strip_prefix(indent).unwrap_or(line), "\n"]),
            }
        }
        blocks.push((after.trim_matches('`').trim().to_ascii_lowercase(), block));
    }
    if blocks.is_empty() {
        return Some(reply.into());
    }
    let python = || {
        blocks
            .iter()
            .filter(|(language, _)| language.starts_with("py"))
            .map(|(_, block)| block)
    };
    let unmarked = || {
        blocks
            .iter()
            .filter(|(language, _)| language.is_empty())
            .map(|(_, block)| block)
    };
    let candidates = if python().next().is_some() {
        Vec::from_iter(python())
    } else {
        Vec::from_iter(unmarked())
    };
    if let [only] = candidates[..] {
        Some(only.clone())
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_is_found_in_fenced_chatty_and_bare_replies() {
        for reply in [
            "result = 1\n",
            "Sure! Here it is: ```python\r\nresult = 1\r\n```\r\nIt uses `result`.",
            "<think>```python\nresult = 0\n```</think>\n```\nresult = 1\n```",
            "So:\n```Python\nresult = 1\n```\nRun it:\n```sh\npython result.py\n```",
            "1. Do this:\n   ```python\n   result = 1\n   ```\nIt gives:\n```\n1\n```",
        ] {
            assert_eq!(
                script_in(without_thoughts(reply)).unwrap().trim_end(),
                "result = 1",
                "{reply}"
            );
        }
        assert_eq!(script_in("```python\nshop.order_refund(id=1"), None);
        assert_eq!(
            script_in("```py\nshop.pay()\n```\nIt gives:\n```py\nresult = 'paid'\n```"),
            None
        );
    }
}
