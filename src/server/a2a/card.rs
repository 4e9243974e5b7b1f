//! The agent card. It is public, since it tells a client how to get in, and so it names no service.

use hyper::StatusCode;
use hyper::http::request::Parts;
use serde_json::json;

use crate::config::Settings;
use crate::server::body::{self, Response};
use crate::server::guard;

pub fn card(settings: &Settings, head: &Parts) -> Response {
    let skill = "Give a task in plain words, with every value that it needs. If the task then requires input, its \
        status says what to send: an answer, or a Python script.";
    let mut card = json!({
        "name": settings.workspace.name,
        "description": settings.workspace.description,
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [a2a::AgentInterface::new(guard::base_url(settings, head) + "/a2a", a2a::TRANSPORT_PROTOCOL_JSONRPC)],
        "capabilities": {"streaming": true, "pushNotifications": false},
        "defaultInputModes": ["text/plain", "application/json"],
        "defaultOutputModes": ["application/json", "text/plain"],
        "skills": [{"id": "service_agent", "name": "service_agent", "description": skill, "tags": ["json-rpc"]}],
    });
    if settings.auth.is_some() {
        card["securitySchemes"] =
            json!({"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}});
        card["securityRequirements"] = json!([{"schemes": {"bearer": {"list": []}}}]);
    }
    body::json(StatusCode::OK, card.to_string())
}
