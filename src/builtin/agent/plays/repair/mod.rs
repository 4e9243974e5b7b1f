//! Running a repaired script without repeating what its earlier versions have done.

mod doubts;
pub mod ledger;
pub mod rereads;
