//! Reading the settings file. Every error gives the line, and none repeats a value that may be secret.

use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::expand::Variables;
use super::{AuthSettings, ListenAddr, Settings, address, defaults};
use crate::text;

const MAX_BYTES: usize = 4 << 20;

impl Settings {
    /// Reads, expands and checks the settings file at `path`.
    pub fn load(path: &Path) -> Result<Self, String> {
        let text = text::read_file(path, MAX_BYTES)
            .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut file = SettingsFile { path, text: &text, keys: Vec::new(), expansions: Vec::new() };

        let mut table = DeTable::parse(&text).map_err(|error| file.syntax_error(&error))?;
        file.expand_table(table.get_mut(), "", &Variables::beside(folder)?)?;
        let mut in_defaults =
            file.keys.iter().filter_map(|(key, ..)| key.strip_prefix("defaults.")?.split('.').next());
        if let Some(key) = in_defaults.find(|key| !defaults::KEYS.contains(key)) {
            let cause = format!("this key cannot be a default{}", text::suggestion(key, defaults::KEYS));
            return Err(file.error_at(&format!("defaults.{key}"), &cause));
        }
        defaults::apply(table.get_mut());
        let mut settings =
            Self::deserialize(toml::Deserializer::from(table)).map_err(|error| file.type_error(&error))?;

        let names = settings.identity_headers.all();
        if (1..names.len()).any(|index| names[..index].contains(&names[index])) {
            return Err(file.error_at("identity_headers", "the four names must differ"));
        }
        if let Some((key, reason)) = settings.auth.as_ref().and_then(AuthSettings::conflict) {
            return Err(file.error_at(&format!("auth.{key}"), &reason));
        }
        for (name, service) in &mut settings.services {
            if let Some((key, reason)) = service.conflict() {
                return Err(file.error_at(&format!("services.{name}.{key}"), reason));
            }
            let keys = [format!("services.{name}.spec"), format!("services.{name}")];
            service.origin = keys.iter().find_map(|key| file.offset_of(key)).map(|offset| file.place(offset));
            service.anchor(folder);
        }
        for (name, toolset) in &mut settings.toolsets {
            let key = format!("toolsets.{name}");
            if settings.services.contains_key(name) {
                return Err(file.error_at(&key, "a service has this name too"));
            }
            if toolset.tools.is_empty() {
                return Err(file.error_at(&key, "it needs tools, such as tools = { shop = [\"get_*\"] }"));
            }
            toolset.origin = file.place(file.offset_of(&key).unwrap_or(0));
        }
        let sockets = settings.listen.0.iter_mut().filter_map(|listen| match listen {
            ListenAddr::Unix(path) => Some(path),
            ListenAddr::Tcp(_) => None,
        });
        for path in sockets.chain(&mut settings.state_dir).chain(&mut settings.specs_dir) {
            address::anchor(path, folder);
        }
        Ok(settings)
    }
}

struct SettingsFile<'a> {
    path: &'a Path,
    text: &'a str,
    /// Each dotted key with the spans of its name and its value, outer keys first.
    keys: Vec<(String, Range<usize>, Range<usize>)>,
    /// Each expanded string with its template.
    expansions: Vec<(String, String)>,
}

impl SettingsFile<'_> {
    fn expand_table(
        &mut self,
        table: &mut DeTable<'_>,
        parent: &str,
        variables: &Variables,
    ) -> Result<(), String> {
        for (name, value) in table.iter_mut() {
            let key = if parent.is_empty() { name.to_string() } else { format!("{parent}.{name}") };
            self.keys.push((key.clone(), name.span(), value.span()));
            self.expand_value(value, &key, variables)?;
        }
        Ok(())
    }

    fn expand_value(
        &mut self,
        value: &mut Spanned<DeValue<'_>>,
        key: &str,
        vars: &Variables,
    ) -> Result<(), String> {
        let offset = value.span().start;
        match value.get_mut() {
            DeValue::String(string) => {
                let expanded = vars.expand(string).map_err(|cause| self.error(offset, key, &cause))?;
                if expanded != *string && !expanded.is_empty() {
                    self.expansions.push((expanded.clone(), string.to_string()));
                }
                *string = expanded.into();
                Ok(())
            }
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| self.expand_value(item, key, vars)),
            DeValue::Table(table) => self.expand_table(table, key, vars),
            _ => Ok(()),
        }
    }

    fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.path.display(), text::line_at(self.text.as_bytes(), offset))
    }

    fn offset_of(&self, key: &str) -> Option<usize> {
        self.keys.iter().find(|(dotted, ..)| dotted == key).map(|(_, name, _)| name.start)
    }

    fn error(&self, offset: usize, key: &str, cause: &str) -> String {
        text::printable(&format!("{}: {key}: {cause}", self.place(offset)))
    }

    fn error_at(&self, key: &str, cause: &str) -> String {
        self.error(self.offset_of(key).unwrap_or(0), key, cause)
    }

    fn syntax_error(&self, error: &toml::de::Error) -> String {
        self.error(error.span().map_or(0, |span| span.start), "not valid TOML", error.message())
    }

    fn type_error(&self, error: &toml::de::Error) -> String {
        let span = error.span().unwrap_or(0..0);
        let exact = self.keys.iter().find(|(_, name, value)| *name == span || *value == span);
        let around = || self.keys.iter().rfind(|(_, _, value)| value.contains(&span.start));
        let key = exact.or_else(around).map_or("settings", |(key, ..)| key);

        let mut message = error.message().to_owned();
        for (expanded, template) in &self.expansions {
            for (open, close) in [('`', '`'), ('\'', '\'')] {
                message =
                    message.replace(&format!("{open}{expanded}{close}"), &format!("{open}{template}{close}"));
            }
            message = message.replace(&format!("{expanded:?}"), &format!("{template:?}"));
        }
        self.error(span.start, key, &reword(&message))
    }
}

/// Turns serde's wording into ours: a suggestion for an unknown name, and no string repeated back.
fn reword(message: &str) -> String {
    for (start, what) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((wanted, known)) =
            message.strip_prefix(start).and_then(|rest| rest.rsplit_once("`, expected "))
        {
            let hint = text::suggestion(wanted, known.split('`').skip(1).step_by(2));
            return format!("unknown {what} {wanted:?}{hint}");
        }
    }
    match message.rsplit_once(", expected ") {
        Some((found, expected)) if found.starts_with("invalid type: ") => {
            let expected = match expected {
                "a sequence" => "a list",
                "path string" => "a path",
                table if table == "a map" || table.starts_with("struct ") => "a table",
                other => other,
            };
            format!("expected {expected}")
        }
        _ => message.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{BackendAddr, SpecSource};

    fn load(toml: &str) -> (tempfile::TempDir, Result<Settings, String>) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(".env"), "T_SECRET=hunter2\r\n").unwrap();
        std::fs::write(folder.path().join("token"), "from-file\n").unwrap();
        std::fs::write(folder.path().join("rpcgate.toml"), toml).unwrap();
        let settings = Settings::load(&folder.path().join("rpcgate.toml"));
        let prefix = format!("{}/rpcgate.toml:", folder.path().display());
        (folder, settings.map_err(|error| error.replace(&prefix, "")))
    }

    #[test]
    fn strings_expand_and_paths_are_relative_to_the_file() {
        let (folder, settings) = load(
            "\u{feff}[services.shop]\r\nbackend = 'unix:rpc.sock'\r\nspec = 'shop.json'\r\n\
             headers = { A = 'Bearer ${T_SECRET}', B = '${file:token}' }\r\n",
        );
        let shop = &settings.unwrap().services["shop"];
        assert_eq!(shop.replicas(), [BackendAddr::Unix(folder.path().join("rpc.sock"))]);
        assert!(
            matches!(&shop.spec, Some(SpecSource::File(path)) if *path == folder.path().join("shop.json"))
        );
        assert_eq!([&shop.headers["a"], &shop.headers["b"]], ["Bearer hunter2", "from-file"]);
    }

    #[test]
    fn errors_give_the_line_the_key_and_the_cause_but_no_secret() {
        for (toml, expected) in [
            ("\nlistn = '1'", r#"2: listn: unknown key "listn" (did you mean "listen"?)"#),
            (
                "[services.a]\n\ntimeuot = '1s'",
                r#"3: services.a.timeuot: unknown key "timeuot" (did you mean "timeout"?)"#,
            ),
            (
                "[services.a]\nparams = 'by_name'",
                r#"2: services.a.params: unknown value "by_name" (did you mean "by-name"?)"#,
            ),
            ("[services.a]\ntimeout = 30", "2: services.a.timeout: expected a time with its unit"),
            ("[services.a]\nheaders = 'Bearer hunter2'", "2: services.a.headers: expected a table"),
            ("[services.a]\nparams = '${T_SECRET}'", r#"2: services.a.params: unknown value "${T_SECRET}""#),
            ("listen = ['${T_SECRET}']", r#"1: listen: "${T_SECRET}" is not an address"#),
            ("[services.a]\nbackend = 'hunter2'", "2: services.a.backend: the address must start with"),
            ("[services.a]\nbackend = '${T_UNSET}'", "2: services.a.backend: T_UNSET is not set"),
            ("[services.a]\nspec = 'a.json'", "2: services.a.spec: a service with a spec needs a backend"),
            (
                "[services.a]\nbackend = 'ipc:a'\nheaders.A = 'b'",
                "3: services.a.headers: this kind of backend has no",
            ),
            ("\n[services.admin]", r#"2: services.admin: the name "admin" is reserved"#),
            ("[identity_headers]\nuser = 'X-Hero-Claims'", "1: identity_headers: the four names must differ"),
            ("[services.a]\n[toolsets.a]", "2: toolsets.a: a service has this name too"),
            (
                "[services.a]\nbackend = 'ipc:a'\ncommand = ['a']",
                "3: services.a.command: a service has a backend or a command",
            ),
            ("[services.a]\nbackend = 'ipc:a'\nenv.A = 'b'", "3: services.a.env: only a command"),
            ("[defaults]\nbackend = 'ipc:a'", "2: defaults.backend: this key cannot be a default"),
            (
                "[auth.keys.a]\nkey = '${T_UNSET:-}'",
                "2: auth.keys.a.key: a key must be one line, and not empty",
            ),
            ("[auth.keys.a]\nsha256 = 'hunter2'", "2: auth.keys.a.sha256: expected 64 hexadecimal digits"),
            ("[auth.keys.a]", "1: auth.keys.a: it needs either key or sha256"),
            ("[auth.keys]\na.key = 'hunter2'\nb.key = 'hunter2'", "3: auth.keys.b: it is the same key as a"),
            ("[auth.keys.a]\nkey = 'hunter2'\nroles = ['x']", "1: auth.keys.a: unknown role"),
            (
                "[auth]\nanonymous.claims = ['a,b']",
                "2: auth.anonymous.claims: the claim \"a,b\" must be one word",
            ),
            (
                "[auth]\nanonymous.context = \"7\\r\\nX: y\"",
                "2: auth.anonymous.context: expected text on one line",
            ),
            ("\n\nlisten = hunter2", "3: not valid TOML"),
        ] {
            let error = load(toml).1.unwrap_err();
            assert!(error.starts_with(expected) && !error.contains("hunter2"), "{toml}\n{error}");
        }
    }
}
