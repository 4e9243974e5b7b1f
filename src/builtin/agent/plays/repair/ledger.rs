//! Holding a repaired script to the writes that its play has made already.
//!
//! A repair may make them all again, the same and in order, and is then given their results. It may also leave all
//! their methods alone. In anything else the gateway cannot tell a repeat from a new write, or an old answer from a
//! fresh one, so the play's owner must.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::builtin::agent::plays::journal::{Step, StepOutcome};

/// A call of a method that is not declared read-only.
pub struct Write {
    /// Its service.
    pub service: String,
    /// What stands for its service, method and params.
    pub digest: String,
    /// How long its script has slept before it, in milliseconds.
    pub slept: u64,
}

/// What an owner can say about a doubt.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// The call is the earlier one, and gets its result.
    Reuse,
    /// The call is new.
    Send,
    /// From here on, a call is an earlier one if it is exactly the same, and else new.
    Trust,
    /// The script's result stands.
    Accept,
    /// The script is to be written again.
    Rewrite,
}

/// The point in a script that a decision is about.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// Its position in the journal.
    pub position: usize,
    /// The digest of the write there. At the script's end there is none.
    pub write: Option<String>,
}

/// A decision, which a replay of the script finds again at its point.
#[derive(Clone, Serialize, Deserialize)]
pub struct Choice {
    pub point: Point,
    pub decision: Decision,
}

/// What is to become of a write. Each number is a position in the journal.
pub enum Ruling {
    Send,
    /// It gets the answer of this step.
    Repeat(usize),
    Doubt(Doubt),
}

/// A place at which a repair departs from the earlier writes.
pub struct Doubt {
    /// The earlier write that the call most likely stands for.
    pub kin: Option<usize>,
    /// The earlier write that was due.
    pub due: usize,
    /// Whether the call is that write, and the script has only waited longer before it.
    pub has_waited: bool,
}

/// How an earlier write went.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Succeeded,
    Refused,
    /// The backend broke down on it, which may have been after its effect.
    BrokeDown,
}

struct Earlier {
    position: usize,
    digest: String,
    fate: Fate,
    slept: u64,
    /// Whether the script has been given its answer.
    is_taken: bool,
}

/// The earlier scripts' writes, and how far one script has gone through them.
#[derive(Default)]
pub struct Ledger {
    earlier: Vec<Earlier>,
    choices: Vec<Choice>,
    /// The services to which the script has sent a write of its own. Their earlier answers may be out of date.
    changed: HashSet<String>,
    /// Whether it holds an earlier answer that its owner has not been asked about since.
    is_under_way: bool,
    is_trusted: bool,
    /// How much longer than the earlier scripts it has slept, as far as its owner has been asked about that.
    known_delay: u64,
    /// The digests of the writes that it is making in one `parallel`.
    pub together: HashSet<String>,
}

impl Ledger {
    /// A ledger of the writes among `steps`, which are those of earlier scripts.
    pub fn new(steps: &[Step], choices: Vec<Choice>) -> Self {
        let mut earlier = Vec::new();
        let mut last_attempts = HashMap::new();
        for (position, step) in steps.iter().enumerate().rev() {
            let Some(digest) = &step.write else { continue };
            let is_made_again = *last_attempts.entry(digest).or_insert(step.attempt) > step.attempt;
            let fate = match &step.outcome {
                StepOutcome::Ok(_) => Fate::Succeeded,
                StepOutcome::Error(error) if error.is_breakdown() && !is_made_again => {
                    Fate::BrokeDown
                }
                StepOutcome::Error(_) => Fate::Refused,
                StepOutcome::Pending | StepOutcome::Reused(_) | StepOutcome::Unknown(_) => continue,
            };
            earlier.push(Earlier {
                position,
                digest: digest.clone(),
                fate,
                slept: step.slept,
                is_taken: false,
            });
        }
        earlier.reverse();
        Self {
            earlier,
            choices,
            ..Self::default()
        }
    }

    /// Whether the script has yet to make some earlier write again.
    pub fn is_open(&self) -> bool {
        self.open().next().is_some()
    }

    /// The positions of the earlier writes that the script has yet to make again, in their order.
    pub fn due(&self) -> impl Iterator<Item = usize> {
        self.open().map(|index| self.earlier[index].position)
    }

    /// Whether the script has sent a write of its own, or its owner has decided anything about it.
    pub fn has_departed(&self) -> bool {
        !self.changed.is_empty() || !self.choices.is_empty()
    }

    /// Takes in that the script has been given the answer to a read from before the write that is due.
    pub fn note_old_answer(&mut self) {
        self.is_under_way = true;
    }

    /// Rules on the script's `write` at `position`. `has_same_method` is asked about earlier steps.
    pub fn rule(
        &mut self,
        position: usize,
        write: &Write,
        mut has_same_method: impl FnMut(usize) -> bool,
    ) -> Ruling {
        let Some(due) = self.open().next() else {
            return Ruling::Send;
        };
        let twin = self
            .open()
            .find(|&index| self.earlier[index].digest == write.digest);
        let decision = self.decision(&Point {
            position,
            write: Some(write.digest.clone()),
        });
        self.is_trusted |= decision == Some(Decision::Trust);
        if self.is_trusted {
            return twin.map_or(Ruling::Send, |twin| self.take(twin));
        }

        let is_in_step = !self.changed.contains(&write.service)
            && self.earlier[due..].iter().all(|later| !later.is_taken);
        if is_in_step && twin == Some(due) {
            // A script that waits before a call wants to see what has happened meanwhile.
            let delay = write.slept.saturating_sub(self.earlier[due].slept);
            let has_waited = delay > self.known_delay;
            let position = self.earlier[due].position;
            match decision {
                None if has_waited || self.earlier[due].fate == Fate::BrokeDown => {
                    return Ruling::Doubt(Doubt {
                        kin: Some(position),
                        due: position,
                        has_waited,
                    });
                }
                Some(Decision::Send) => {}
                _ => {
                    self.known_delay = self.known_delay.max(delay);
                    self.is_under_way = true;
                    return self.take(due);
                }
            }
        }
        if let Some(failed) = self.failed_before(due, write).filter(|_| is_in_step) {
            // The earlier script went on from this failure, perhaps to make up for it. Beside the write that is due,
            // it cannot have.
            return if self.together.contains(&self.earlier[due].digest) {
                Ruling::Send
            } else {
                self.take(failed)
            };
        }

        let taken = (0..self.earlier.len())
            .rev()
            .filter(|&index| self.earlier[index].fate == Fate::Succeeded);
        let kin = twin.or_else(|| {
            self.open()
                .chain(taken)
                .find(|&index| has_same_method(self.earlier[index].position))
        });
        match (decision, kin) {
            (Some(Decision::Reuse), Some(kin)) => {
                self.is_under_way = false;
                return self.take(kin);
            }
            (Some(_), Some(kin)) if self.earlier[kin].fate == Fate::BrokeDown => {
                self.is_under_way = false;
                self.earlier[kin].fate = Fate::Refused;
            }
            (Some(_), _) => self.is_under_way = false,
            (None, None) if !self.is_under_way => {}
            (None, kin) => {
                let kin = kin.map(|kin| self.earlier[kin].position);
                return Ruling::Doubt(Doubt {
                    kin,
                    due: self.earlier[due].position,
                    has_waited: false,
                });
            }
        }
        self.changed.insert(write.service.clone());
        Ruling::Send
    }

    /// The earlier write that a script which ends at `position` has left out, after it was given answers from before
    /// that write.
    pub fn left_out(&self, position: usize) -> Option<usize> {
        let is_settled = self.is_trusted
            || self
                .decision(&Point {
                    position,
                    write: None,
                })
                .is_some();
        let due = self
            .open()
            .next()
            .filter(|_| self.is_under_way && !is_settled)?;
        Some(self.earlier[due].position)
    }

    /// The indices of the earlier writes that may have had an effect, and whose answers the script has not been given.
    fn open(&self) -> impl Iterator<Item = usize> {
        (0..self.earlier.len()).filter(|&index| {
            self.earlier[index].fate != Fate::Refused && !self.earlier[index].is_taken
        })
    }

    /// A failure of the same write, between the last one that the script has made again and the one that is `due`.
    fn failed_before(&self, due: usize, write: &Write) -> Option<usize> {
        let between = (0..due)
            .rev()
            .take_while(|&index| !self.earlier[index].is_taken);
        between
            .filter(|&index| self.earlier[index].digest == write.digest)
            .last()
    }

    /// What the owner has decided about `point`.
    pub fn decision(&self, point: &Point) -> Option<Decision> {
        self.choices
            .iter()
            .find(|choice| choice.point == *point)
            .map(|choice| choice.decision)
    }

    fn take(&mut self, index: usize) -> Ruling {
        self.earlier[index].is_taken = true;
        Ruling::Repeat(self.earlier[index].position)
    }
}
