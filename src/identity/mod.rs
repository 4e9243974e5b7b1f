//! Who is calling, and what they may call.

mod access;
mod authenticator;
mod caller;

pub use access::Access;
pub use authenticator::{Authenticator, Peer, Rejection, single_value};
pub use caller::Caller;
