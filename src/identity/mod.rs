//! Who is calling, and what they may call.

mod access;
mod authenticator;
mod caller;
mod jwks;
mod jwt;
mod resumable;

pub use access::Access;
pub use authenticator::{Authenticator, PeerAddr, Presented, Rejection, is_management, single_value};
pub use caller::{ADMIN_CLAIM, Caller};
pub use jwks::load as load_issuer_keys;
pub use resumable::ResumableIdentity;
