//! What the fuzz targets in `fuzz/` run. Each function takes any bytes, and panics only if it finds a fault.

#![allow(clippy::unwrap_used, clippy::expect_used)]

use std::sync::{Arc, LazyLock};

use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use hyper::HeaderMap;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::backend::Backend;
use crate::builtin::agent::Agent;
use crate::call::Pipeline;
use crate::catalog::{self, Catalog, CatalogHandle, Documents, Endpoint, Plan};
use crate::config::{IdentityHeaders, ServiceSettings, Settings};
use crate::gateway::Gateway;
use crate::identity::{self, Access, Caller, Presented};
use crate::jsonrpc::{Incoming, Skimmer, SplitError, Splitter, raw};
use crate::mcp::{self, Answer, Client, Revision, Scope};
use crate::openrpc::Document;
use crate::store::Store;

/// A stream splits alike however it is cut, and where serde_json finds objects, the splitter finds the same.
pub fn splitter(data: &[u8]) {
    let Some((&part, stream)) = data.split_first() else { return };
    let split = |part: usize| {
        let (mut splitter, mut buffer, mut messages) = (Splitter::default(), BytesMut::new(), Vec::new());
        for part in stream.chunks(part) {
            buffer.extend_from_slice(part);
            loop {
                match splitter.next(&mut buffer, usize::MAX) {
                    Ok(Some(message)) => messages.push(message),
                    Ok(None) => break,
                    Err(error) => return (messages, Some(matches!(error, SplitError::TooLarge))),
                }
            }
        }
        (messages, None)
    };
    let whole = split(usize::MAX);
    assert_eq!(split(1 + usize::from(part)), whole);

    let values = serde_json::Deserializer::from_slice(stream).into_iter::<&RawValue>().map_while(Result::ok);
    for (at, object) in values.map(RawValue::get).take_while(|json| json.starts_with('{')).enumerate() {
        assert_eq!(whole.0[at], object);
        let mut rest = BytesMut::from(format!("{object}{{").as_str());
        let outline = Skimmer::default().skim(&mut rest).unwrap();
        assert_eq!(rest, "{");
        if let Incoming::Reply(Some(id), _) = Incoming::parse(&outline) {
            assert!(
                !matches!(Incoming::parse(&whole.0[at]), Incoming::Reply(Some(true_id), _) if true_id != id)
            );
        }
    }
    Skimmer::default().skim(&mut stream.into());
}

/// Whatever a client sends, each answer is one line of JSON. Whatever a backend sends, a result is JSON.
pub fn message(data: &[u8]) {
    static SHOP: LazyLock<Arc<Endpoint>> =
        LazyLock::new(|| compile(include_bytes!("../specs/shop.json")).unwrap());
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());
    static SERVER: LazyLock<mcp::Server> = LazyLock::new(|| {
        let settings = Arc::<Settings>::default();
        let catalog = Arc::new(CatalogHandle::new(Catalog::new(Arc::clone(&settings))));
        let pipeline = Arc::new(Pipeline::new(&settings, None).unwrap());
        let store = Store::new(&settings, None).into();
        let _runtime = RUNTIME.enter();
        let (agent, service) = Agent::start(&catalog, &pipeline, &store, None).unwrap();
        let limits = settings.limits.clone();
        mcp::Server::new(&Gateway { catalog, pipeline, limits, agent, builtins: vec![service] }.into())
    });

    if let Incoming::Reply(_, Ok(result)) = Incoming::parse(&Bytes::copy_from_slice(data)) {
        let (mut quoted, mut line) = (Vec::new(), Vec::new());
        raw::push_string(&mut quoted, &result);
        raw::push_one_line(&mut line, &result);
        assert_eq!(serde_json::from_slice::<String>(&quoted).unwrap().as_bytes(), result);
        assert_json_line(&line);
        raw::is_interoperable(&result);
    }
    let closing = CancellationToken::new();
    closing.cancel();
    for negotiated in [None, Some(Revision::V2025_11_25)] {
        let (entry, caller) = (&Ok(Arc::clone(&SHOP)), &Caller::default());
        let (scope, closing) = (Some(Scope(0)), &closing);
        let presented =
            Presented { headers: &HeaderMap::new(), peer: identity::PeerAddr::Stdio, route: "/mcp/shop" };
        let peer = Client {
            name: "shop",
            entry,
            caller,
            presented,
            negotiated,
            scope,
            mirrors: None,
            can_stream: true,
            is_batched: false,
            closing,
        };
        RUNTIME.block_on(async {
            match SERVER.handle(&peer, data) {
                Answer::Accepted => {}
                Answer::Ready(_, reply) | Answer::Initialized(_, reply) => assert_json_line(&reply),
                Answer::Pending(events) => {
                    events.for_each(async |event| assert_json_line(&Bytes::from(event))).await
                }
            }
        });
    }
}

/// Any document is refused, or gives a list of tools that is JSON and whose validators can be run.
pub fn document(data: &[u8]) {
    let Some(endpoint) = compile(data) else { return };
    assert_json_line(endpoint.tools_json(true));
    assert_json_line(endpoint.document_for(None).to_string().as_bytes());
    for route in &endpoint.routes {
        let mut listing = Vec::new();
        route.tool.write_listing(&mut listing, &route.name, false);
        let listing: Value = serde_json::from_slice(&listing).unwrap_or_default();
        let keys =
            listing["inputSchema"]["properties"].as_object().into_iter().flat_map(serde_json::Map::keys);
        for value in [json!("a"), json!(1.5), json!([{"a": [null]}]), json!({"a": {"a": 1}})] {
            let arguments = Value::from_iter(keys.clone().map(|key| (key.clone(), value.clone())));
            let arguments = RawValue::from_string(arguments.to_string()).unwrap();
            let _may_be_invalid = route.tool.bind(Some(&arguments), raw::MAX_DEPTH, |_| None);
        }
    }
}

/// The endpoint of a service that has no replica, so that its calls reach nothing.
fn compile(document: &[u8]) -> Option<Arc<Endpoint>> {
    let document = Document::parse("fuzz", document.into()).ok()?;
    let settings = ServiceSettings { output_schema: true, ..ServiceSettings::default() };
    let plan = Plan::new("shop".parse().ok()?, settings);
    let backend = Backend::new(&plan.name, &plan.settings, &IdentityHeaders::default());
    let compiled = catalog::compile(
        &plan,
        &Documents::of(document, 0),
        catalog::Destination::JsonRpc(&backend.into()),
        &Arc::default(),
        catalog::Succession::First,
        |_| Access::default(),
    );
    Some(compiled.ok()?.endpoint)
}

fn assert_json_line(message: &[u8]) {
    serde_json::from_str::<IgnoredAny>(std::str::from_utf8(message).unwrap()).unwrap();
    assert!(!message.contains(&b'\n') && !message.contains(&b'\r'));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_seed_and_its_truncations_pass_its_target() {
        for (name, target) in
            [("splitter", splitter as fn(&[u8])), ("message", message), ("document", document)]
        {
            let seeds =
                std::fs::read_dir(format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
            let seeds = Vec::from_iter(seeds.map(|seed| std::fs::read(seed.unwrap().path()).unwrap()));
            assert!(!seeds.is_empty());
            seeds
                .iter()
                .for_each(|seed| (0..=seed.len()).rev().step_by(37).for_each(|end| target(&seed[..end])));
        }
    }
}
