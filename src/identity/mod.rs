//! Who is calling, and what they may call.

mod access;
mod authenticator;
mod caller;
mod jwks;
mod jwt;
mod voucher;

pub use access::Access;
pub use authenticator::{Authenticator, Peer, Presented, Rejection, is_management, single_value};
pub use caller::{ADMIN_CLAIM, Caller};
pub use jwks::load as load_issuer_keys;
pub use voucher::Voucher;
