//! Which tools a task's script is shown.

use std::sync::Arc;

use super::stubs;
use crate::builtin::agent::plays::play::Play;
use crate::builtin::scope::{Found, ServiceScope, python_name};
use crate::builtin::search::ToolSearch;
use crate::builtin::workspace;
use crate::catalog::Endpoint;
use crate::config::Name;
use crate::identity::Caller;

/// With more candidates than this, a model chooses among them.
pub const MAX_CHOSEN: usize = 40;
const MAX_CANDIDATES: usize = 120;
const MAX_HITS: usize = 30;

/// Where no model chooses, so many of the best matches get stubs, and fewer if those would be longer than this.
const MAX_BEST: usize = 8;
const MAX_BEST_BYTES: usize = 11_000;

/// The tools that one play may be shown.
pub struct Selection<'a> {
    endpoints: Vec<Arc<Endpoint>>,
    caller: &'a Caller,
    play: &'a Play,
    /// The words by which its tools are sought.
    query: String,
}

/// The tools that a task may need.
pub struct Candidates {
    /// The best matches first.
    pub tools: Vec<Found>,
    /// How many of them match the task.
    hits: usize,
}

impl<'a> Selection<'a> {
    pub fn new(services: &ServiceScope, caller: &'a Caller, play: &'a Play, task: &str) -> Self {
        let hints = &play.job.hints;
        let mut endpoints = services.endpoints();
        // A model is not tempted to hand its task on, or to write notes, unless the task speaks of that.
        let task_words = task.to_lowercase();
        let is_named = |cue: &str| {
            task_words.contains(&cue.to_lowercase()) || hints.iter().any(|hint| hint == cue)
        };
        let mut query = format!("{} {task}", hints.join(" "));
        if services
            .catalog
            .settings
            .peers
            .keys()
            .map(Name::as_str)
            .any(is_named)
        {
            query.insert_str(0, "Delegate a task to a peer. ");
        } else if !is_named(workspace::NAME) {
            endpoints.retain(|endpoint| endpoint.name != workspace::NAME);
        }
        if endpoints
            .iter()
            .any(|endpoint| hints.contains(&endpoint.name))
        {
            endpoints.retain(|endpoint| hints.contains(&endpoint.name));
        }
        Self {
            endpoints,
            caller,
            play,
            query,
        }
    }

    /// The best matches, and then the tools around them.
    pub async fn candidates(&self, search: &ToolSearch) -> Candidates {
        let query = self.query.clone();
        let mut tools = search
            .find(self.endpoints.clone(), self.caller, query, MAX_HITS)
            .await;
        tools.retain(|found| self.is_usable(found));
        let hits = tools.len();
        tools.extend(self.around(&tools));
        tools.truncate(MAX_CANDIDATES);
        Candidates { tools, hits }
    }

    /// The other tools of the services of `chosen`, since a task seldom names every step, and then those of other
    /// services if all of them are few.
    pub fn around(&self, chosen: &[Found]) -> Vec<Found> {
        let rank = |name: &str| {
            chosen
                .iter()
                .position(|(endpoint, _)| endpoint.name == name)
        };
        let total: usize = self
            .endpoints
            .iter()
            .map(|endpoint| endpoint.routes.len())
            .sum();
        let mut endpoints = Vec::from_iter(&self.endpoints);
        endpoints.retain(|endpoint| {
            total <= MAX_CHOSEN || chosen.is_empty() || rank(&endpoint.name).is_some()
        });
        endpoints.sort_by_key(|endpoint| rank(&endpoint.name).unwrap_or(usize::MAX));

        let is_new = |(_, route): &Found| !chosen.iter().any(|(_, own)| Arc::ptr_eq(own, route));
        let all = endpoints.into_iter().flat_map(|endpoint| {
            let routes = endpoint.routes.iter();
            routes.map(|route| (Arc::clone(endpoint), Arc::clone(route)))
        });
        all.filter(|found| self.is_usable(found) && is_new(found))
            .collect()
    }

    /// What to tell the owner of a play that has no candidates.
    pub fn why_none(&self) -> &'static str {
        let mut routes = self.endpoints.iter().flat_map(|endpoint| &endpoint.routes);
        if self.play.job.read_only && routes.any(|route| route.access.allows(self.caller)) {
            "This play is read-only, and no method that it may use is declared to be. The operator declares them in the \
             service's read_only setting, such as read_only = [\"*_get\", \"*_list\"]"
        } else {
            "There is no tool that this play may use"
        }
    }

    fn is_usable(&self, (_, route): &Found) -> bool {
        route.access.allows(self.caller) && (route.tool.is_read_only || !self.play.job.read_only)
    }
}

impl Candidates {
    /// Those that a model's `reply` names, or the best if it names none.
    pub fn named_in(mut self, reply: &str) -> Vec<Found> {
        let words = reply.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c));
        let words = Vec::from_iter(words.map(|word| word.trim_matches('.')));
        let is_named = |candidate: &Found| words.contains(&spelling(candidate).as_str());
        if !self.tools.iter().any(is_named) {
            return self.best();
        }
        self.tools.retain(is_named);
        self.tools.truncate(MAX_CHOSEN);
        self.tools
    }

    /// The best matches, or the first tools if nothing matches.
    pub fn best(mut self) -> Vec<Found> {
        let count = if self.hits == 0 {
            MAX_BEST
        } else {
            self.hits.min(MAX_BEST)
        };
        self.tools.truncate(count);
        while self.tools.len() > 1 && stubs::of(&self.tools).len() > MAX_BEST_BYTES {
            self.tools.pop();
        }
        self.tools
    }
}

/// How a script spells a tool.
pub fn spelling((endpoint, route): &Found) -> String {
    format!(
        "{}.{}",
        python_name(&endpoint.name),
        python_name(&route.name)
    )
}
