//! Adding, testing and removing services.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml_edit::{Item, Table};

use super::status::Detail;
use super::{Draft, MethodCall, OneService, Router};
use crate::builtin::MethodError;
use crate::catalog::{Documents, LoadedService, Plan, Plans, Purpose, ReadFiles, Report, Source};
use crate::config::{Name, escape};
use crate::support::inputs::Inputs;

/// The keys of a service's table that can be given. Their values are taken as they are: nothing in them expands.
#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Keys {
    /// The OpenRPC document: a URL, or a file on the gateway's machine. Without it, the backend is asked.
    spec: Option<String>,
    /// The HTTP path of a `unix:` backend.
    path: Option<String>,
    /// Headers for every request. For a secret, use `services.set_secret`.
    headers: Option<BTreeMap<String, String>>,
    /// `auto`, `by-name` or `by-position`.
    params: Option<String>,
    /// How long a call may take, such as `55s`.
    timeout: Option<String>,
    /// Patterns of the only methods to serve.
    include: Option<Vec<String>>,
    /// Patterns of methods not to serve.
    exclude: Option<Vec<String>>,
    /// Patterns of methods that change nothing.
    read_only: Option<Vec<String>>,
    /// For each pattern of methods, the claim that a caller must hold.
    require: Option<BTreeMap<String, String>>,
    /// For each param that is filled from the caller's identity: `context`, `user` or `claims`.
    bind: Option<BTreeMap<String, String>>,
    /// Patterns of methods that are served although they lack a param of `bind`.
    unbound: Option<Vec<String>>,
    /// The only tenants that may use it.
    contexts: Option<Vec<String>>,
}

/// An address such as `https://…`, `unix:PATH` or `tcp://HOST:PORT`, or a list of replicas.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Addresses {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize, JsonSchema)]
pub struct Add {
    /// The service's name.
    name: String,
    backend: Addresses,
    #[serde(flatten)]
    keys: Keys,
}

#[derive(Deserialize, JsonSchema)]
pub struct Test {
    /// The name to test under. Without a backend, the service that has this name is tested.
    name: Option<String>,
    backend: Option<Addresses>,
    #[serde(flatten)]
    keys: Keys,
}

/// What a test has shown.
#[derive(Serialize, JsonSchema)]
pub struct Tested {
    /// Whether the backend answered and its document was loaded.
    ok: bool,
    #[serde(flatten)]
    detail: Detail,
    /// The signature of each tool.
    tools: Vec<String>,
}

pub async fn add(router: MethodCall<Router>, params: Add) -> Result<Detail, MethodError> {
    let name: Name = params.name.parse()?;
    if router.loaded(name.as_str()).is_ok() {
        return Err(MethodError::Declined(format!(
            "There is a service \"{name}\" already"
        )));
    }
    let work = move |mut draft: Draft| {
        if draft.has_table(&name) {
            return Err(MethodError::Declined(format!(
                "There is a service \"{name}\" already"
            )));
        }
        let plan = plan(&mut draft, &name, &params.backend, &params.keys)?;
        // A backend may come up later, but a file that is wrong now is a mistake.
        if !plan.is_remote() {
            Documents::read(&plan, &ReadFiles::default(), &mut Inputs::default())
                .map_err(|error| error.text)?;
        }
        draft.save(|| Ok(())).map(|()| name)
    };
    let name = router.with_draft(work).await?;
    router.apply(&name, "added to the settings", false).await?;
    router.look_at(name.as_str()).await
}

pub async fn test(
    router: MethodCall<Router>,
    Test {
        name,
        backend,
        keys,
    }: Test,
) -> Result<Tested, MethodError> {
    let plan = match (name, backend) {
        (name, Some(backend)) => {
            let name: Name = name.as_deref().unwrap_or("test").parse()?;
            router
                .with_draft(move |mut draft| plan(&mut draft, &name, &backend, &keys))
                .await?
        }
        (_, None) if keys != Keys::default() => return Err("These arguments need a backend".into()),
        (Some(name), None) => router.loaded(&name)?.plan.clone(),
        (None, None) => return Err("Give a backend, or the name of a service".into()),
    };
    // A second copy of a program could get in the way of the first.
    let loaded = match plan.settings.command.is_empty() {
        true => LoadedService::load(plan, Purpose::Check).await.into(),
        false => router.loaded(plan.name.as_str())?,
    };
    loaded.backend.probe(true).await;
    let routes = loaded
        .current()
        .into_iter()
        .flat_map(|compiled| &compiled.endpoint.routes);
    let detail = Detail::of(&loaded, &router.catalog.current());
    Ok(Tested {
        ok: detail.is_sound(),
        detail,
        tools: routes
            .map(|route| format!("{}{}", route.name, route.tool.signature))
            .collect(),
    })
}

pub async fn remove(router: MethodCall<Router>, params: OneService) -> Result<Report, MethodError> {
    let Plan { name, source, .. } = router.loaded(&params.service)?.plan.clone();
    let own = name.clone();
    let work = move |mut draft: Draft| match source {
        Source::Spec(path) => Err(MethodError::Declined(format!(
            "\"{name}\" comes from {}; remove that file",
            path.display()
        ))),
        Source::Socket(path) if path.exists() => Err(MethodError::Declined(format!(
            "\"{name}\" comes from {}; stop the service, and remove that",
            path.display()
        ))),
        Source::Socket(_) if !draft.has_table(&name) => Ok(()),
        _ => {
            draft.path()?;
            draft.remove(&name)?;
            // What the table used might be found in a folder, and served without the table's rules.
            let before = Plans::of(&draft.before).plans;
            let is_new = |plan: &Plan| {
                !before
                    .iter()
                    .any(|old| (&old.name, &old.source) == (&plan.name, &plan.source))
            };
            match draft
                .check(None)?
                .1
                .plans
                .into_iter()
                .find(is_new)
                .map(|plan| plan.source)
            {
                Some(Source::Spec(path) | Source::Socket(path)) => {
                    Err(MethodError::Declined(format!(
                        "Without the table of \"{name}\", {} would be served with no rules of its own; move it first",
                        path.display()
                    )))
                }
                _ => draft.save(|| Ok(())),
            }
        }
    };
    let before = router.catalog.current();
    router.with_draft(work).await?;
    let report = router.apply(&own, "taken out", true).await?;
    Ok(report.since(&before, &router.catalog.current()))
}

/// Gives `draft` the table of the service `name`, in place of any that it has.
fn plan(
    draft: &mut Draft,
    name: &Name,
    backend: &Addresses,
    keys: &Keys,
) -> Result<Plan, MethodError> {
    let [backend, keys] =
        [serde_json::to_value(backend), serde_json::to_value(keys)].map(Result::unwrap_or_default);
    let members = keys
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.as_str(), value));
    let table = Table::from_iter(
        [("backend", &backend)]
            .into_iter()
            .chain(members)
            .filter_map(|(key, value)| Some((key, literal(value)?))),
    );
    draft
        .table(&["services"])?
        .insert(name.as_str(), Item::Table(table));
    let plan = draft
        .check(None)?
        .1
        .plans
        .into_iter()
        .find(|plan| plan.name == *name);
    plan.ok_or_else(|| MethodError::Declined(format!("\"{name}\" cannot be a service")))
}

/// Strings, and lists and tables of them, written so that they expand to themselves.
fn literal(value: &Value) -> Option<toml_edit::Value> {
    match value {
        Value::String(text) => Some(escape(text).into()),
        Value::Array(items) => Some(items.iter().filter_map(literal).collect()),
        Value::Object(members) => Some(
            members
                .iter()
                .filter_map(|(key, value)| Some((key, literal(value)?)))
                .collect(),
        ),
        _ => None,
    }
}
