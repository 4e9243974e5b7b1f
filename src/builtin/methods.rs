//! A built-in service from typed functions. Their types make its document, and that makes its tools.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::backend::{Backend, Builtin, Occasion, Request};
use crate::catalog::{Documents, Endpoint, Plan, Succession, compile};
use crate::config::{Name, ServiceSettings};
use crate::identity::{Access, Caller};
use crate::jsonrpc::{self, ErrorObject, Outcome};
use crate::openrpc::Document;
use crate::store;

/// What a method gets besides its params. It dereferences to the service's state.
pub struct Context<S> {
    /// That state.
    pub state: Arc<S>,
    /// Who is calling.
    pub caller: Caller,
    /// What the call offers, unless the gateway makes it for itself.
    pub occasion: Option<Arc<Occasion>>,
}

impl<S> Context<S> {
    /// That of `request`.
    pub fn of(state: &Arc<S>, request: &Request<'_>) -> Self {
        Self { state: Arc::clone(state), caller: request.caller.clone(), occasion: request.occasion.cloned() }
    }

    /// How often the work that the call is part of has been handed on.
    pub fn hops(&self) -> usize {
        self.occasion.as_ref().map_or(0, |occasion| occasion.hops)
    }
}

impl<S> Deref for Context<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.state
    }
}

/// The params of a method that has none.
#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

/// A part of a list.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct Page {
    /// How many. The default is 20.
    #[schemars(with = "Option<u32>", range(min = 1, max = 100))]
    limit: Option<Count>,
    /// How many to pass over.
    #[schemars(with = "Option<u32>", range(max = 100_000))]
    offset: Option<Count>,
}

/// A whole number that can be read inside `flatten`, where serde_json gives exact numbers as maps.
#[derive(Clone, Copy, Deserialize)]
#[serde(from = "serde_json::Number")]
struct Count(usize);

impl From<serde_json::Number> for Count {
    fn from(number: serde_json::Number) -> Self {
        Self(number.as_f64().unwrap_or_default() as usize)
    }
}

impl Page {
    /// The first `limit`.
    pub fn first(limit: usize) -> Self {
        Self { limit: Some(Count(limit)), offset: None }
    }

    /// How many.
    pub fn limit(self) -> usize {
        self.limit.map_or(20, |limit| limit.0)
    }

    /// How many come before.
    pub fn offset(self) -> usize {
        self.offset.map_or(0, |offset| offset.0)
    }
}

/// The error of a store that may have made its change before it failed.
pub fn perhaps_stored(error: store::Error) -> ErrorObject {
    ErrorObject::unknown_outcome(format!("{error}. The outcome is unknown: check before you repeat it"))
}

/// Stored JSON as its type.
pub fn read_all<T: DeserializeOwned>(bodies: Vec<String>) -> Result<Vec<T>, String> {
    let read = |body: &String| {
        serde_json::from_str(body).map_err(|_| "What is stored cannot be read by this version".into())
    };
    bodies.iter().map(read).collect()
}

/// Any JSON, kept as its text.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, description = "")]
pub struct Raw(#[schemars(with = "Value")] pub Box<RawValue>);

impl Raw {
    /// The JSON of `value`.
    pub fn of(value: &impl Serialize) -> Self {
        Self(to_raw_value(value).unwrap_or_else(|_| RawValue::NULL.to_owned()))
    }

    /// `None` if `text` is not JSON.
    pub fn parse(text: String) -> Option<Self> {
        RawValue::from_string(text).ok().map(Self)
    }
}

type Handler<S> = Box<dyn Fn(Context<S>, &[u8]) -> BoxFuture<'static, Outcome> + Send + Sync>;

/// A service's methods. Each is an `async fn(Context<S>, Params) -> Result<Output, String>`, where the fields of
/// `Params` are its params and their doc comments its documentation.
pub struct Methods<S> {
    table: Table<S>,
    described: Vec<Value>,
    generator: SchemaGenerator,
}

struct Table<S> {
    state: Arc<S>,
    handlers: HashMap<&'static str, Handler<S>>,
}

impl<S: Send + Sync + 'static> Methods<S> {
    /// A service with `state` and no method yet.
    pub fn new(state: impl Into<Arc<S>>) -> Self {
        let schemas =
            SchemaSettings::draft07().with(|schemas| schemas.definitions_path = "/components/schemas".into());
        Self {
            table: Table { state: state.into(), handlers: HashMap::new() },
            described: Vec::new(),
            generator: schemas.into_generator(),
        }
    }

    /// Adds a method that changes nothing.
    pub fn read<P, R, E, F>(self, name: &'static str, summary: &str, method: fn(Context<S>, P) -> F) -> Self
    where
        P: DeserializeOwned + JsonSchema + 'static,
        R: Serialize + JsonSchema,
        E: Into<ErrorObject>,
        F: Future<Output = Result<R, E>> + Send + 'static,
    {
        let mut all = self.write(name, summary, method);
        all.described.last_mut().into_iter().for_each(|added| added["x-read-only"] = true.into());
        all
    }

    /// Adds a method that may change something.
    pub fn write<P, R, E, F>(
        mut self,
        name: &'static str,
        summary: &str,
        method: fn(Context<S>, P) -> F,
    ) -> Self
    where
        P: DeserializeOwned + JsonSchema + 'static,
        R: Serialize + JsonSchema,
        E: Into<ErrorObject>,
        F: Future<Output = Result<R, E>> + Send + 'static,
    {
        let (params, result) = (P::json_schema(&mut self.generator), self.generator.subschema_for::<R>());
        self.described.push(describe(name, summary, params.as_value(), result.as_value()));
        let handler = move |context, params: &[u8]| {
            let running = serde_json::from_slice(params).map(|params| method(context, params));
            async move {
                let running =
                    running.map_err(|error| ErrorObject::new(jsonrpc::INVALID_PARAMS, error.to_string()))?;
                let output = running.await.map_err(Into::into)?;
                let json = serde_json::to_vec(&output);
                json.map(Into::into)
                    .map_err(|error| ErrorObject::new(jsonrpc::INTERNAL_ERROR, error.to_string()))
            }
            .boxed()
        };
        self.table.handlers.insert(name, Box::new(handler));
        self
    }

    /// The endpoint of the service `name`, for callers whom `access` allows a method.
    pub fn serve(
        mut self,
        name: &'static str,
        description: &str,
        access: impl Fn(&str) -> Access,
    ) -> Result<Arc<Endpoint>, String> {
        let document = json!({
            "info": {"title": name, "description": description, "version": env!("CARGO_PKG_VERSION")},
            "methods": self.described,
            "components": {"schemas": self.generator.take_definitions(true)},
        });
        endpoint(name, document, self.table, access)
    }
}

/// A method whose params are the properties of `object`.
fn describe(name: &str, summary: &str, object: &Value, result: &Value) -> Value {
    let params = object["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
        let is_required =
            object["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name));
        json!({"name": name, "required": is_required, "description": schema["description"], "schema": schema})
    });
    json!({
        "name": name,
        "summary": summary,
        "paramStructure": "by-name",
        "params": Vec::from_iter(params),
        "result": {"name": "result", "schema": result},
    })
}

/// The endpoint of the service `name`, whose `document` is answered by `service`.
pub fn endpoint(
    name: &'static str,
    document: Value,
    service: impl Builtin + 'static,
    access: impl Fn(&str) -> Access,
) -> Result<Arc<Endpoint>, String> {
    let document = Document::parse(name, document.to_string().into()).map_err(|error| error.to_string())?;
    let plan = Plan::new(Name::reserved(name), ServiceSettings::default());
    let backend = Backend::builtin(&plan.name, service).into();
    let documents = Documents::of(document, 0);
    let compiled = compile(&plan, &documents, (&backend, &Arc::default()), Succession::First, |names| {
        access(&names.method)
    });
    Ok(compiled.map_err(|error| error.text)?.endpoint)
}

impl<S: Send + Sync> Builtin for Table<S> {
    fn call(&self, request: &Request<'_>) -> BoxFuture<'static, Outcome> {
        let context = Context::of(&self.state, request);
        match self.handlers.get(request.message.method) {
            Some(handler) => handler(context, request.message.params.unwrap_or(b"{}")),
            None => std::future::ready(Err(ErrorObject::new(jsonrpc::METHOD_NOT_FOUND, "Method not found")))
                .boxed(),
        }
    }
}
