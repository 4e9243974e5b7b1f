//! Which tools a task's script is shown.

use std::sync::Arc;

use crate::builtin::agent::plays::play::Play;
use crate::builtin::scope::{Found, ServiceScope, python_name};
use crate::builtin::workspace;
use crate::config::Name;
use crate::identity::Caller;

/// With more candidates than this, a model chooses among them.
pub const MAX_CHOSEN: usize = 40;
const MAX_CANDIDATES: usize = 120;
const MAX_HITS: usize = 30;

/// The best matches first. Then come the other tools of their services, since a task seldom names every step,
/// and then those of other services if all of them fit.
pub async fn candidates(
    services: &ServiceScope,
    caller: &Caller,
    play: &Play,
    task: &str,
) -> Vec<Found> {
    let mut endpoints = services.endpoints();
    // A model is not tempted to hand its task on, or to write notes, unless the task speaks of that.
    let task_words = task.to_lowercase();
    let peers = services.catalog.settings.peers.keys();
    let mut cues = peers.map(Name::as_str).chain([workspace::NAME]);
    if !cues.any(|cue| {
        task_words.contains(&cue.to_lowercase()) || play.job.hints.iter().any(|hint| hint == cue)
    }) {
        endpoints.retain(|endpoint| endpoint.name != workspace::NAME);
    }
    if endpoints
        .iter()
        .any(|endpoint| play.job.hints.contains(&endpoint.name))
    {
        endpoints.retain(|endpoint| play.job.hints.contains(&endpoint.name));
    }
    let query = format!("{} {task}", play.job.hints.join(" "));
    let hits = ServiceScope::search(endpoints.clone(), caller, query, MAX_HITS).await;
    let rank = |name: &str| hits.iter().position(|(endpoint, _)| endpoint.name == name);
    let total: usize = endpoints.iter().map(|endpoint| endpoint.routes.len()).sum();
    endpoints.retain(|endpoint| {
        total <= MAX_CHOSEN || hits.is_empty() || rank(&endpoint.name).is_some()
    });
    endpoints.sort_by_key(|endpoint| rank(&endpoint.name).unwrap_or(MAX_HITS));

    let all = endpoints.iter().flat_map(|endpoint| {
        endpoint
            .routes
            .iter()
            .map(|route| (Arc::clone(endpoint), Arc::clone(route)))
    });
    let others = all.filter(|(_, route)| !hits.iter().any(|(_, hit)| Arc::ptr_eq(hit, route)));
    let is_usable = |(_, route): &Found| {
        route.access.allows(caller) && (route.tool.is_read_only || !play.job.read_only)
    };
    hits.iter()
        .cloned()
        .chain(others)
        .filter(is_usable)
        .take(MAX_CANDIDATES)
        .collect()
}

/// How a script spells a tool.
pub fn spelling((endpoint, route): &Found) -> String {
    format!(
        "{}.{}",
        python_name(&endpoint.name),
        python_name(&route.name)
    )
}

/// Keeps the candidates that `reply` names, unless it names none.
pub fn keep_named(candidates: &mut Vec<Found>, reply: &str) {
    let words = Vec::from_iter(
        reply
            .split(|c: char| !c.is_alphanumeric() && !"_.".contains(c))
            .map(|word| word.trim_matches('.')),
    );
    let is_named = |candidate: &Found| words.contains(&spelling(candidate).as_str());
    if candidates.iter().any(is_named) {
        candidates.retain(is_named);
    }
}
