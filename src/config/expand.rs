//! Expansion of `${VAR}`, `${VAR:-default}`, `${file:PATH}` and a leading `~` in settings strings.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::address;
use crate::text;

const MAX_FILE_BYTES: usize = 1 << 20;

/// The environment, and the `.env` file beside the settings.
pub struct Variables {
    folder: PathBuf,
    dotenv: HashMap<String, String>,
}

impl Variables {
    /// Reads `.env` in `folder`, if there is one.
    pub fn beside(folder: &Path) -> Result<Self, String> {
        let path = folder.join(".env");
        let mut dotenv = HashMap::new();
        if path.is_file() {
            let text = text::read_file(&path, MAX_FILE_BYTES)
                .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
            dotenv = parse_dotenv(&text).map_err(|line| {
                format!("{}:{line}: expected NAME=value, with any quote closed", path.display())
            })?;
        }
        Ok(Self { folder: folder.into(), dotenv })
    }

    /// Expands `template` in one pass: what a variable holds is never expanded again.
    pub fn expand(&self, template: &str) -> Result<String, String> {
        let mut expanded = String::new();
        let mut rest = template;
        if rest == "~" || rest.starts_with("~/") {
            let home = std::env::home_dir().ok_or("cannot expand ~: there is no home folder")?;
            expanded.push_str(&home.to_string_lossy());
            rest = &rest[1..];
        }
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                rest = after;
            } else {
                let (inside, after) =
                    after.split_once('}').ok_or("a ${ has no }; write $${ for a literal ${")?;
                expanded.extend([before, &self.look_up(inside)?]);
                rest = after;
            }
        }
        Ok(expanded + rest)
    }

    fn look_up(&self, expression: &str) -> Result<String, String> {
        if let Some(path) = expression.strip_prefix("file:").filter(|path| !path.starts_with('-')) {
            let mut path = PathBuf::from(path);
            address::anchor(&mut path, &self.folder);
            let content = text::read_file(&path, MAX_FILE_BYTES)
                .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
            return Ok(content.trim_end_matches('\n').into());
        }
        let (name, default) = expression.split_once(":-").map_or((expression, None), |(a, b)| (a, Some(b)));
        if !is_variable_name(name) {
            return Err(
                "expected ${NAME}, ${NAME:-default} or ${file:PATH}; write $${ for a literal ${".into()
            );
        }
        match (std::env::var(name).ok().or_else(|| self.dotenv.get(name).cloned()), default) {
            (value, Some(default)) => {
                Ok(value.filter(|value| !value.is_empty()).unwrap_or_else(|| default.into()))
            }
            (Some(value), None) => Ok(value),
            (None, None) => {
                Err(format!("{name} is not set; set it in the environment or in .env beside this file"))
            }
        }
    }
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Values are literal. The dotenv crates substitute `$NAME` inside them, which corrupts passwords.
/// The error is a line number, because the line itself may hold a secret.
fn parse_dotenv(text: &str) -> Result<HashMap<String, String>, usize> {
    let lines =
        text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    lines.map(|(line, number)| parse_assignment(line).ok_or(number)).collect()
}

fn parse_assignment(line: &str) -> Option<(String, String)> {
    let (name, written) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let mut chars = written.trim_start().chars();
    let mut value = String::new();
    match chars.next() {
        Some(quote @ ('"' | '\'')) => {
            loop {
                match chars.next()? {
                    c if c == quote => break,
                    '\\' if quote == '"' && chars.as_str().starts_with(['"', '\\']) => {
                        value.push(chars.next()?)
                    }
                    c => value.push(c),
                }
            }
            chars.as_str().trim_start().chars().next().is_none_or(|c| c == '#').then_some(())?;
        }
        _ => value.push_str(written.split(" #").next()?.split("\t#").next()?.trim()),
    }
    is_variable_name(name.trim()).then(|| (name.trim().into(), value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(dotenv: &str) -> Variables {
        Variables { folder: PathBuf::new(), dotenv: parse_dotenv(dotenv).unwrap() }
    }

    #[test]
    fn expansion_takes_one_pass() {
        let variables = variables("T_A=${T_B}\nT_B=b\nT_EMPTY=");
        assert_eq!(variables.expand("${T_A} $${T_B} $T_B").unwrap(), "${T_B} ${T_B} $T_B");
        assert_eq!(variables.expand("${T_EMPTY:-x}${T_UNSET:-y}${T_UNSET:-}${T_B:-z}").unwrap(), "xyb");
        assert!(variables.expand("${T_UNSET}").unwrap_err().starts_with("T_UNSET is not set"));
        assert!(variables.expand("${T_B").unwrap_err().contains("has no }"));
    }

    #[test]
    fn dotenv_values_are_literal() {
        let dotenv = variables("# note\nexport A = p$w#d # note\nB='x \\ y' # note\nC=\"a\\\"b\\\\\"").dotenv;
        assert_eq!([&dotenv["A"], &dotenv["B"], &dotenv["C"]], ["p$w#d", "x \\ y", "a\"b\\"]);
        assert_eq!(parse_dotenv("A=1\nB='open"), Err(2));
        assert_eq!(parse_dotenv("A='it's'"), Err(1));
    }
}
