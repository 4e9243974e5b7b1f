//! `[defaults]`, which is merged into each service's table before that is read.

use toml::de::{DeTable, DeValue};

/// The keys that make sense for every service, whatever its backend.
pub const KEYS: [&str; 24] = [
    "params",
    "omitted",
    "timeout",
    "include",
    "exclude",
    "read_only",
    "validate",
    "schemas",
    "output_schema",
    "require",
    "bind",
    "contexts",
    "ca",
    "idle_timeout",
    "max_reply",
    "max_buffered",
    "max_in_flight",
    "max_queue",
    "queue_timeout",
    "breaker",
    "refresh",
    "agent_tools",
    "probe",
    "probe_interval",
];

/// A service's own key wins. Tables merge entry by entry, so a rule replaces only the default one with its pattern.
pub fn apply(settings: &mut DeTable<'_>) {
    let Some(DeValue::Table(defaults)) = settings.get("defaults").map(|table| table.get_ref().clone()) else {
        return;
    };
    if let Some(DeValue::Table(services)) = settings.get_mut("services").map(toml::Spanned::get_mut) {
        services.iter_mut().for_each(|(_, service)| merge(service.get_mut(), &defaults));
    }
}

fn merge<'a>(own: &mut DeValue<'a>, defaults: &DeTable<'a>) {
    let DeValue::Table(own) = own else { return };
    for (key, default) in defaults {
        match (own.get_mut(key), default.get_ref()) {
            (Some(value), DeValue::Table(entries)) => merge(value.get_mut(), entries),
            (Some(_), _) => {}
            (None, _) => drop(own.insert(key.clone(), default.clone())),
        }
    }
}
