//! Starting, following, resuming and cancelling plays, for their owners.

use std::time::Duration;

use tokio::time::Instant;

use super::journal::Journal;
use super::ledger::{Choice, Decision};
use super::play::{Answer, Awaiting, Play, Status, name_of};
use super::run::Run;
use super::view::{self, View};
use super::{Agent, NOT_FOUND, random_id};
use crate::backend::Tasks;
use crate::builtin::methods::{Context, Raw};
use crate::config::{KeyDigest, ScriptFile};
use crate::jsonrpc::raw;
use crate::store::{self, PlayRow, Quota};
use crate::{model, text};

const LONGEST_WAIT: Duration = Duration::from_hours(1);
/// How often a play that another call runs is looked at.
const POLL: Duration = Duration::from_millis(100);

impl Context<Agent> {
    /// The one endpoint that this call's plays may use, if it came to such.
    pub fn scope(&self) -> Option<String> {
        let endpoint = &self.occasion.as_ref()?.endpoint;
        (!matches!(endpoint.as_str(), "agent" | "gateway")).then(|| endpoint.clone())
    }

    /// Starts `play`, and waits for it for a time.
    pub async fn start(&self, mut play: Play, wait_millis: Option<u64>) -> Result<View, String> {
        [play.code.as_ref(), play.task.as_ref(), Some(&play.hints.concat())]
            .into_iter()
            .flatten()
            .try_for_each(|text| within_bounds(text))?;
        self.can_run_one_more().await?;
        (play.scope, play.seed) = (self.scope().or(play.scope), random_id("")?);
        play.hops = self.hops();
        if play.task.is_none() {
            play.enter(super::play::Stage::ScriptExecution);
        }
        // A message that is sent again must find the play that it has started.
        let sid = match self.message() {
            Some(message) => format!("play_{}", &KeyDigest::hex_of(self.caller.keeper() + message)[..32]),
            None => random_id("play_")?,
        };
        let (lease, now) = (self.lease(sid)?, store::now());
        let row = PlayRow {
            sid: lease.sid.clone(),
            owner: self.caller.keeper(),
            context: self.caller.tenant(),
            status: name_of(Status::Running),
            lease: String::new(),
            lease_until: 0,
            created_at: now,
            updated_at: now,
            state: play.json(),
        };
        if !self.store.add_play(&row, &lease, self.quota()).await? {
            return self.view(&row.sid, false).await.map_err(|cause| match cause.ends_with(NOT_FOUND) {
                true => self.at_quota(),
                false => cause,
            });
        }
        // Not in the row: if this call ends unaware that it is stored, the play must not run behind its owner's back.
        play.voucher = self.live.catalog().authenticator.voucher(&self.caller);
        self.attend(
            Run::new(&self.state, play, lease, self.caller.clone(), self.occasion.clone()),
            true,
            wait_millis,
        )
        .await
    }

    /// Gives a play what it awaits, if that is still the question `question_id`, and waits for it for a time.
    pub async fn resume(
        &self,
        sid: &str,
        question_id: Option<&str>,
        input: Option<Raw>,
        wait_millis: Option<u64>,
    ) -> Result<View, String> {
        let (mut row, mut play) = self.find(sid).await?;
        // A message that is sent again must not answer the next question too.
        let message = self.message().cloned();
        if message.is_some() && message == play.last_message {
            return self.view(sid, false).await;
        }
        (play.last_message, play.hops) = (message, play.hops.max(self.hops()));
        let current = play.question_id();
        let awaiting = play.awaiting.take().filter(|_| Status::of(&row) == Status::AwaitingResume);
        let awaiting =
            awaiting.ok_or_else(|| format!("The play awaits nothing: its status is {}", row.status))?;
        if !self.serves(&play) {
            return Err("The play belongs to a gateway with other services; resume it there".into());
        }
        if question_id.is_some_and(|named| named != current) {
            return Err("The play no longer awaits that question, so the input was not used; play_status shows what it awaits now".into());
        }
        let doubt = play.doubt.take();
        input.iter().try_for_each(|input| within_bounds(input.0.get()))?;
        match (awaiting, input) {
            (Awaiting::Script { .. }, input) => {
                let text = input.as_ref().and_then(|input| raw::as_str(&input.0));
                let code = text.and_then(|text| {
                    if text.trim_start().starts_with("```") {
                        model::script_in(&text)
                    } else {
                        Some(text.into())
                    }
                });
                play.take_script(
                    code.filter(|code| !code.trim().is_empty())
                        .ok_or("The play awaits a Python script, as a string in input")?,
                );
            }
            (Awaiting::Answer { question, options }, Some(answer)) if let Some(point) = doubt => {
                // A repeat of one answer would otherwise decide the next doubt too.
                if question_id.is_none() {
                    return Err(format!(
                        "An answer about a repair must name its question: give question_id \"{current}\""
                    ));
                }
                let word = raw::as_str(&answer.0).unwrap_or_default().trim().to_lowercase();
                match options.iter().find(|option| name_of(option) == word) {
                    Some(Decision::Rewrite) => {
                        play.reject_script(question.split('\n').next().unwrap_or_default().into())
                    }
                    Some(&decision) => play.choices.push(Choice { point, decision }),
                    None => {
                        let words = Vec::from_iter(options.iter().map(name_of));
                        return Err(format!(
                            "The play awaits one of these words as input: {}",
                            words.join(", ")
                        ));
                    }
                }
            }
            (Awaiting::Answer { question, .. }, Some(answer)) => {
                play.answers.push(Answer { question, answer, at: store::now() })
            }
            (Awaiting::Answer { question, .. }, None) => {
                return Err(format!("The play awaits input: {question}"));
            }
            (Awaiting::Nothing { .. }, _) => {}
        }
        self.can_run_one_more().await?;
        play.voucher = self.live.catalog().authenticator.voucher(&self.caller);
        play.takeovers = 0;
        play.round += u32::from(self.tasks() != Tasks::Asked);
        row.state = play.json();
        let lease = self.lease(row.sid.clone())?;
        if !self.store.claim_play(&row, &lease, self.quota()).await? {
            let is_untouched = self.find(sid).await?.0.updated_at == row.updated_at;
            return Err(if is_untouched {
                self.at_quota()
            } else {
                "The play has just been resumed or cancelled by another call".into()
            });
        }
        self.attend(
            Run::new(&self.state, play, lease, self.caller.clone(), self.occasion.clone()),
            false,
            wait_millis,
        )
        .await
    }

    /// The play, once it is no longer active or after `wait_millis`.
    pub async fn status(&self, sid: &str, wait_millis: u64) -> Result<View, String> {
        let deadline = Instant::now() + Duration::from_millis(wait_millis).min(LONGEST_WAIT);
        while Instant::now() < deadline
            && Status::of(&self.find(sid).await?.0).is_active()
            && !self.leaving.is_cancelled()
        {
            tokio::time::sleep(POLL).await;
        }
        self.view(sid, true).await
    }

    pub async fn cancel(&self, sid: &str) -> Result<View, String> {
        self.find(sid).await?;
        self.stop(sid).await?;
        self.view(sid, true).await
    }

    /// To anyone but its owner, and outside its endpoint, a play does not exist.
    pub async fn find(&self, sid: &str) -> Result<(PlayRow, Play), String> {
        let not_found = || not_found(sid);
        let row = self
            .store
            .play(sid)
            .await?
            .filter(|row| row.owner == self.caller.keeper())
            .ok_or_else(not_found)?;
        let play = Play::read(&row)?;
        self.scope()
            .is_none_or(|scope| play.scope == Some(scope))
            .then_some((row, play))
            .ok_or_else(not_found)
    }

    /// A caller who gives up the wait has no id to cancel the play by, so that cancels it.
    async fn attend(&self, run: Run, is_new: bool, wait_millis: Option<u64>) -> Result<View, String> {
        let wait = wait_millis.map_or(run.settings.agent.wait.0, Duration::from_millis).min(LONGEST_WAIT);
        let (sid, cancels) = (run.lease.sid.clone(), run.interrupts.cancelled.clone().drop_guard());
        let _may_go_on = tokio::time::timeout(wait, self.state.launch(run, is_new)).await;
        cancels.disarm();
        // Without the id, the caller could only start it again.
        self.view(&sid, false)
            .await
            .map_err(|cause| format!("{cause}. The play {sid} has begun, so do not start it again"))
    }

    async fn view(&self, sid: &str, is_asked_for: bool) -> Result<View, String> {
        let (row, play) = self.find(sid).await?;
        if let Some(occasion) = self.occasion.as_ref().filter(|occasion| occasion.tasks != Tasks::Unknown) {
            let task =
                view::task(&row, &play, occasion.can_elicit, self.live.catalog().settings.agent.retention.0);
            let is_open = matches!(task["status"].as_str(), Some("working" | "input_required"));
            if occasion.tasks == Tasks::Asked || (is_open && !is_asked_for) {
                occasion.task.get_or_init(|| task);
            }
        }
        let calls = Journal::briefs(&self.store.journal(sid, false).await?)?;
        Ok(View::new(&row, play, calls, is_asked_for))
    }

    fn message(&self) -> Option<&String> {
        self.occasion.as_ref()?.message.get()
    }

    fn tasks(&self) -> Tasks {
        self.occasion.as_ref().map_or(Tasks::Unknown, |occasion| occasion.tasks)
    }

    fn quota(&self) -> Quota {
        let limit = self.live.catalog().settings.agent.max_plays.0;
        Quota(if self.caller.is_authenticated() { limit as i64 } else { i64::MAX })
    }

    fn at_quota(&self) -> String {
        format!(
            "This context has {} running, which is its limit (agent.max_plays); try again later",
            text::count(self.quota().0 as usize, "play")
        )
    }
}

pub fn not_found(sid: &str) -> String {
    format!("The play {} {NOT_FOUND}", text::excerpt(sid))
}

pub fn within_bounds(text: &str) -> Result<(), String> {
    let limit = ScriptFile::MAX_BYTES;
    (text.len() <= limit)
        .then_some(())
        .ok_or_else(|| format!("A script, task or answer may have at most {}", text::size(limit)))
}
