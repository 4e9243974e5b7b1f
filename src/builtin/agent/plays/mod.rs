//! Plays: runs of a script that are stored as they go, and so outlive a crash.

mod calls;
mod execution;
pub mod journal;
mod nodes;
mod oversight;
pub mod play;
mod recovery;
mod repair;
pub mod requests;
pub mod run;
pub mod task;
pub mod view;
