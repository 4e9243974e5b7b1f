//! Who is calling, and what they may call.

mod access;
mod authenticator;
mod caller;
mod jwks;
mod jwt;

pub use access::Access;
pub use authenticator::{Authenticator, Peer, Rejection, single_value};
pub use caller::Caller;
pub use jwks::load as load_issuer_keys;
