//! The rule for sending a request again. One that never left goes to the next replica. One that may have arrived
//! goes again, once, only if it is repeatable and its connection broke or its token was refused.

use hyper::StatusCode;

use crate::net::{Delivery, Fault};

/// The history of one request's tries.
pub struct Retry {
    attempt: Attempt,
    /// The replicas that it may still try, with the present one.
    replicas_left: usize,
    is_repeatable: bool,
    /// Whether the backend's 401 makes the gateway get a new token.
    renews_token: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    /// No earlier try has reached a backend.
    First,
    /// An earlier try may have.
    AfterPossibleDelivery,
}

/// What follows a failed try.
#[derive(Debug, PartialEq)]
pub enum Next {
    TryAgain,
    /// The request has failed, and of all its tries one got this far.
    GiveUp(Delivery),
}

impl Retry {
    pub fn new(replicas: usize, is_repeatable: bool, renews_token: bool) -> Self {
        Self {
            attempt: Attempt::First,
            replicas_left: replicas,
            is_repeatable,
            renews_token,
        }
    }

    /// How many replicas could follow the present one.
    pub fn spare_replicas(&self) -> usize {
        self.replicas_left.saturating_sub(1)
    }

    /// Takes in that the present try has failed with `fault`, after it got as far as `delivery`.
    pub fn after(&mut self, fault: &Fault, delivery: Delivery) -> Next {
        match delivery {
            Delivery::NotSent
                if self.replicas_left > 1
                    && !matches!(fault, Fault::TimedOut(_) | Fault::Withdrawn) =>
            {
                self.replicas_left -= 1;
                Next::TryAgain
            }
            Delivery::NotSent if self.attempt == Attempt::AfterPossibleDelivery => {
                Next::GiveUp(Delivery::Unknown)
            }
            Delivery::Unknown | Delivery::Refused
                if self.is_repeatable
                    && self.attempt == Attempt::First
                    && self.is_passing(fault) =>
            {
                self.attempt = Attempt::AfterPossibleDelivery;
                Next::TryAgain
            }
            _ => Next::GiveUp(delivery),
        }
    }

    fn is_passing(&self, fault: &Fault) -> bool {
        match fault {
            Fault::Status(status, _) => *status == StatusCode::UNAUTHORIZED && self.renews_token,
            fault => matches!(fault, Fault::Disconnected(_)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use Delivery::{NotSent, Refused, Unknown};
    use Next::{GiveUp, TryAgain};

    fn broken() -> Fault {
        Fault::Disconnected("reset".into())
    }

    #[test]
    fn a_request_that_never_left_tries_each_replica_once() {
        let mut retry = Retry::new(3, false, false);
        let steps = [(); 3].map(|()| retry.after(&broken(), NotSent));
        assert_eq!(steps, [TryAgain, TryAgain, GiveUp(NotSent)]);
    }

    #[test]
    fn no_replica_is_tried_once_the_time_is_up_or_the_call_is_withdrawn() {
        for fault in [Fault::TimedOut(Duration::ZERO), Fault::Withdrawn] {
            assert_eq!(
                Retry::new(3, true, false).after(&fault, NotSent),
                GiveUp(NotSent)
            );
        }
    }

    #[test]
    fn a_write_that_may_have_arrived_never_goes_again_and_a_read_once() {
        assert_eq!(
            Retry::new(3, false, true).after(&broken(), Unknown),
            GiveUp(Unknown)
        );
        let mut read = Retry::new(3, true, false);
        assert_eq!(
            [(); 2].map(|()| read.after(&broken(), Unknown)),
            [TryAgain, GiveUp(Unknown)]
        );
    }

    #[test]
    fn a_second_try_that_never_left_does_not_hide_that_the_first_did() {
        let mut retry = Retry::new(1, true, false);
        assert_eq!(retry.after(&broken(), Unknown), TryAgain);
        assert_eq!(retry.after(&broken(), NotSent), GiveUp(Unknown));
    }

    #[test]
    fn only_a_read_with_a_token_goes_again_after_a_401() {
        let refusal = Fault::Status(StatusCode::UNAUTHORIZED, String::new());
        let after = |is_repeatable, renews_token| {
            Retry::new(1, is_repeatable, renews_token).after(&refusal, Refused)
        };
        assert_eq!(
            [after(true, true), after(true, false), after(false, true)],
            [TryAgain, GiveUp(Refused), GiveUp(Refused)]
        );
    }
}
