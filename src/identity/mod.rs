//! Who is calling, and what they may call.

mod access;
mod authenticator;
mod caller;

pub use access::Access;
pub use authenticator::{Authenticator, Peer, Rejection};
pub use caller::Caller;
