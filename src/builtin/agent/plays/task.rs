//! The params of `service_agent`, which are also the inputs of a workflow that is made from it.

use schemars::JsonSchema;
use serde::Deserialize;

use super::play::Play;
use super::requests::Launch;

#[derive(Deserialize, JsonSchema)]
pub struct TaskParams {
    /// What to do, in plain words, with every value that it needs.
    #[schemars(length(min = 1))]
    task: String,
    /// The services to use.
    #[serde(default)]
    service_hints: Vec<String>,
    /// Refuse every call that may change something.
    #[serde(default)]
    read_only: bool,
    /// How long to wait. The play goes on after that.
    timeout_ms: Option<u64>,
}

impl TaskParams {
    /// A new play of `workflow` that does the task.
    pub fn launch(self, workflow: &str) -> Launch {
        let mut play = Play::of_task(workflow, self.task, self.service_hints);
        play.job.read_only = self.read_only;
        Launch {
            play,
            wait_millis: self.timeout_ms,
            message_id: None,
        }
    }
}
