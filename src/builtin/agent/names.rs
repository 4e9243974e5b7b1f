//! The names of the service and its tools.

/// The service's name.
pub const SERVICE: &str = "agent";

pub const PLAY_STATUS: &str = "play_status";
pub const PLAY_RESUME: &str = "play_resume";
pub const PLAY_CANCEL: &str = "play_cancel";

/// The tools that the setting `agent_tools` adds to an endpoint.
pub const AGENT_TOOLS: [&str; 5] = [
    "service_agent",
    "run_script",
    PLAY_STATUS,
    PLAY_RESUME,
    PLAY_CANCEL,
];

/// The names of all the service's tools, which no workflow can have.
pub const TOOLS: [&str; 13] = [
    "service_agent",
    "run_script",
    "play_start",
    PLAY_STATUS,
    PLAY_RESUME,
    PLAY_CANCEL,
    "play_list",
    "template_list",
    "workflow_from_template",
    "workflow_save",
    "workflow_list",
    "workflow_get",
    "workflow_delete",
];
