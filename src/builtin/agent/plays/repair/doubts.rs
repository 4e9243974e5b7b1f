//! Asking a play's owner about a repair that departs from the earlier writes.

use super::ledger::{Choice, Decision, Doubt, Point};
use crate::builtin::agent::plays::journal::{Journal, Step};
use crate::builtin::agent::plays::name_of;
use crate::builtin::agent::plays::nodes::MAX_REPAIRS;
use crate::builtin::agent::plays::play::{Awaiting, Pause};
use crate::builtin::agent::plays::run::{Halt, Run};
use crate::support::text;

/// Enough of a call to show where it differs from another.
const MAX_SHOWN_BYTES: usize = 2000;

impl Run {
    /// Stops the play before it sends `call`, which would be the step at `point`.
    pub fn ask_about_call(
        &mut self,
        point: Point,
        call: &Step,
        Doubt {
            kin,
            due,
            has_waited,
        }: Doubt,
    ) -> Halt {
        let mut facts = format!("The repaired script is about to call {}.", shown(call));
        if let Some(kin) = kin {
            facts += &format!(
                " An earlier script of this play has made {}.",
                made(&self.journal, kin)
            );
        }
        if has_waited {
            facts += " The repair has waited longer before it, and so may want a fresh answer.";
        }
        if kin != Some(due) {
            facts += &format!(
                " The repair has not repeated the earlier {}.",
                made(&self.journal, due)
            );
        }
        facts += " The gateway cannot tell a repeat from a new call here, and has sent nothing.";
        let options = kin
            .map(|_| Decision::Reuse)
            .into_iter()
            .chain([Decision::Send, Decision::Trust]);
        self.ask(point, facts, options.collect())
    }

    /// Stops the play before it returns the result of a script that has left out the step at `left_out`.
    pub fn ask_about_result(&mut self, point: Point, left_out: usize) -> Halt {
        let reused = self
            .journal
            .steps
            .iter()
            .rfind(|step| step.is_reused())
            .map(shown)
            .unwrap_or_default();
        let facts = format!(
            "The repaired script has ended. For {reused} it was given the result of an earlier script, which then \
             went on to make {}. Its result may be out of date, and has not been returned.",
            made(&self.journal, left_out)
        );
        let is_write = self
            .journal
            .steps
            .iter()
            .rfind(|step| step.is_reused())
            .is_some_and(|step| step.write.is_some());
        let options = [Decision::Accept]
            .into_iter()
            .chain(is_write.then_some(Decision::Send));
        self.ask(point, facts, options.collect())
    }

    /// Carries out the answer `send` to the question about the script's `end`.
    pub fn send_last_reused(&mut self, end: &Point) -> Halt {
        self.play
            .attempt
            .choices
            .retain(|choice| choice.point != *end);
        let position = self
            .journal
            .steps
            .iter()
            .rposition(Step::is_reused)
            .unwrap_or(end.position);
        let write = self
            .journal
            .steps
            .get(position)
            .and_then(|step| step.write.clone());
        self.play
            .attempt
            .choices
            .retain(|choice| choice.point.position < position);
        self.play.attempt.choices.push(Choice {
            point: Point { position, write },
            decision: Decision::Send,
        });
        Halt::Rewind(position)
    }

    /// The first line of the question has the facts, which a rewrite is told.
    fn ask(&mut self, point: Point, facts: String, mut options: Vec<Decision>) -> Halt {
        options.extend((self.play.attempt.number < MAX_REPAIRS).then_some(Decision::Rewrite));
        let lines = options
            .iter()
            .map(|option| format!("\n- {}: {}", name_of(option), meaning(*option)));
        let question = format!(
            "{facts}\nAnswer with one of these words, or cancel the play:{}",
            String::from_iter(lines)
        );
        Halt::Await(Pause {
            awaiting: Awaiting::Answer { question, options },
            doubt: Some(point),
        })
    }
}

fn meaning(decision: Decision) -> &'static str {
    match decision {
        Decision::Reuse => {
            "it is that earlier call, so give the script the earlier result and send nothing"
        }
        Decision::Send => "it is a new call, or a read that must be fresh, so send it",
        Decision::Trust => {
            "for the rest of this script, give each call that is exactly an earlier one its old result, even a read, and send all others"
        }
        Decision::Accept => "return the result as it is",
        Decision::Rewrite => "drop this script, and have another written",
    }
}

fn shown(step: &Step) -> String {
    format!(
        "{}.{}({})",
        step.service,
        step.tool,
        text::clip(step.arguments.0.get(), MAX_SHOWN_BYTES)
    )
}

fn made(journal: &Journal, position: usize) -> String {
    let step = &journal.steps[position];
    let answer = match step.answer() {
        Ok(result) => format!("returned {result}"),
        Err(error) => format!("may have had its effect before it failed with {error}"),
    };
    format!(
        "{}, which {}",
        shown(step),
        text::clip(&answer, MAX_SHOWN_BYTES / 4).replace('\n', " ")
    )
}
