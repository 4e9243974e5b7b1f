//! `/metrics`, in Prometheus' text format. No label comes from a request, so the settings bound their number.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderValue};

use super::HttpServer;
use super::body::{self, Response};
use crate::backend::Health;
use crate::catalog::{Catalog, LoadedService};
use crate::config::Name;

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.text += &format!("# HELP rpcgate_{name} {help}\n# TYPE rpcgate_{name} {kind}\n");
        self.family = name;
        self
    }

    /// `series` is what follows the family's name. Services' names need no escaping.
    fn sample(&mut self, series: impl Display, value: impl Display) -> &mut Self {
        self.text += &format!("rpcgate_{}{series} {value}\n", self.family);
        self
    }
}

/// The gateway's own series, and those of the services for whose names `is_shown` holds.
pub fn page(server: &HttpServer, catalog: &Catalog, is_shown: impl Fn(&str) -> bool) -> Response {
    let services = Vec::from_iter(catalog.listed().filter(|(name, _)| is_shown(name.as_str())));
    let mut page = Page::default();
    write_calls(&mut page, &services);
    write_services(&mut page, &services);

    let pipeline = &server.gateway.pipeline;
    let unauthenticated = pipeline.unauthenticated.load(Ordering::Relaxed);
    let unknown_tools = pipeline.unknown_tools.load(Ordering::Relaxed);
    page.family(
        "refused_total",
        "counter",
        "Requests that were turned away before they had a tool.",
    )
    .sample(r#"{reason="unauthenticated"}"#, unauthenticated)
    .sample(r#"{reason="unknown_tool"}"#, unknown_tools);
    let [sound, broken] = server
        .gateway
        .catalog
        .reloads
        .each_ref()
        .map(|count| count.load(Ordering::Relaxed));
    page.family("reloads_total", "counter", "Reloads that found a change.")
        .sample(r#"{outcome="ok"}"#, sound)
        .sample(r#"{outcome="error"}"#, broken);
    page.family(
        "settings_error",
        "gauge",
        "1 while the settings file is not in force as it stands.",
    )
    .sample("", u8::from(!catalog.has_sound_settings()));
    page.family(
        "streams",
        "gauge",
        "Open streams of notifications and of HTTP+SSE.",
    )
    .sample("", server.mcp.open_streams());
    page.family("build_info", "gauge", "The version.").sample(
        concat!(r#"{version=""#, env!("CARGO_PKG_VERSION"), r#""}"#),
        1,
    );

    let mut response = body::json(StatusCode::OK, page.text);
    response.headers_mut().insert(
        CONTENT_TYPE,
        HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"),
    );
    response
}

fn write_calls(page: &mut Page, services: &[(&Name, &Arc<LoadedService>)]) {
    page.family("calls_total", "counter", "Calls, by how they ended.");
    for (service, loaded) in services {
        for (outcome, count) in loaded.stats.endings() {
            page.sample(
                format_args!(r#"{{service="{service}",outcome="{outcome}"}}"#),
                count,
            );
        }
    }
    page.family(
        "call_duration_seconds",
        "histogram",
        "How long the calls that were let through took.",
    );
    for (service, loaded) in services {
        let mut all = 0;
        for (bound, count) in loaded.stats.durations() {
            let bound = if bound.is_finite() {
                bound.to_string()
            } else {
                "+Inf".into()
            };
            page.sample(
                format_args!(r#"_bucket{{service="{service}",le="{bound}"}}"#),
                count,
            );
            all = count;
        }
        page.sample(
            format_args!(r#"_sum{{service="{service}"}}"#),
            loaded.stats.total_seconds(),
        );
        page.sample(format_args!(r#"_count{{service="{service}"}}"#), all);
    }
}

fn write_services(page: &mut Page, services: &[(&Name, &Arc<LoadedService>)]) {
    let mut gauge = |name, help, value: fn(&LoadedService) -> usize| {
        page.family(name, "gauge", help);
        for (service, loaded) in services {
            page.sample(format_args!(r#"{{service="{service}"}}"#), value(loaded));
        }
    };
    gauge(
        "service_up",
        "1 if the latest round trip to a replica worked.",
        |loaded| (loaded.backend.health() == Health::Up).into(),
    );
    gauge(
        "service_error",
        "1 while its latest document or rules cannot be loaded.",
        |loaded| loaded.error().is_some().into(),
    );
    gauge(
        "tools",
        "The tools that it serves.",
        LoadedService::tool_count,
    );
    gauge(
        "calls_in_flight",
        "Calls that are with the backend.",
        |loaded| loaded.backend.load().0,
    );
    gauge("calls_waiting", "Calls that wait for a permit.", |loaded| {
        loaded.backend.load().1
    });
    gauge(
        "breakers_open",
        "Replicas to which calls are paused.",
        |loaded| loaded.backend.open_breakers(),
    );
}
