//! How fast a token or an address may ask. Each controller counts for itself, in memory.

use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use gfxfarm_jobs::wire::Role;
use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use quick_cache::sync::Cache;

use super::listener::Peer;
use crate::error::{Cause, Result};
use crate::store::Token;

/// Bounds the memory that many addresses can take. The busiest are the last to be forgotten.
const REMEMBERED: usize = 100_000;

/// A whole lab may share one token.
const LAB_REQUESTS: Limit = Limit::new("requests with this token", 20_000, 200_000);
const REQUESTS: Limit = Limit::new("requests with this token", 200, 5000);
const VOLUNTEER_KIB: Limit = Limit::new("KiB sent with this token", 256, 4 << 20);
const BAD_TOKENS: Limit = Limit::new("unknown tokens from this address", 1, 60);
const VISITS: Limit = Limit::new("requests from this address with no token", 200, 5000);
const PROGRAMS: Limit = Limit::new("downloads of the agent from this address", 1, 30);
const ENROLMENTS: Limit = Limit::new("enrolments from this address", 1, 30);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Limit {
    what: &'static str,
    per_second: NonZeroU32,
    at_once: NonZeroU32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Asker {
    Token(String),
    Address(IpAddr),
}

pub struct Limits(Cache<(Limit, Asker), Arc<DefaultDirectRateLimiter>>);

impl Limit {
    const fn new(what: &'static str, per_second: u32, at_once: u32) -> Limit {
        let (per_second, at_once) = (NonZeroU32::new(per_second), NonZeroU32::new(at_once));
        Limit { what, per_second: per_second.unwrap(), at_once: at_once.unwrap() }
    }
}

impl From<Peer> for Asker {
    /// One IPv6 subscriber has a whole /64.
    fn from(Peer(address): Peer) -> Asker {
        Asker::Address(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }
}

impl Default for Limits {
    fn default() -> Limits {
        Limits(Cache::new(REMEMBERED))
    }
}

impl Limits {
    pub fn request(&self, token: &Token, body: &Body) -> Result<()> {
        let asker = || Asker::Token(token.id.clone());
        let is_lab = matches!(token.role, Role::Lab | Role::Admin);
        self.spend(if is_lab { LAB_REQUESTS } else { REQUESTS }, asker(), 1)?;
        if token.role != Role::Volunteer {
            return Ok(());
        }
        let unmeasured = || Cause::TooBig("a volunteer's request needs a Content-Length".into());
        let bytes = body.size_hint().exact().ok_or_else(unmeasured)?;
        self.spend(VOLUNTEER_KIB, asker(), bytes.div_ceil(1024).try_into().unwrap_or(u32::MAX))
    }

    /// Never holds up a good token, which may share its address with a bad one.
    pub fn bad_token(&self, peer: Peer) -> Result<()> {
        self.spend(BAD_TOKENS, peer.into(), 1)
    }

    pub fn visit(&self, peer: Peer) -> Result<()> {
        self.spend(VISITS, peer.into(), 1)
    }

    pub fn program_download(&self, peer: Peer) -> Result<()> {
        self.spend(PROGRAMS, peer.into(), 1)
    }

    pub fn enrolment(&self, peer: Peer) -> Result<()> {
        self.spend(ENROLMENTS, peer.into(), 1)
    }

    fn spend(&self, limit: Limit, asker: Asker, amount: u32) -> Result<()> {
        let Some(amount) = NonZeroU32::new(amount) else { return Ok(()) };
        let Limit { what, per_second, at_once } = limit;
        let quota = Quota::per_second(per_second).allow_burst(at_once);
        let fresh = || Ok::<_, Cause>(Arc::new(RateLimiter::direct(quota)));
        let limiter = self.0.get_or_insert_with(&(limit, asker), fresh)?;
        let why = || {
            format!("too many {what}: the limit is {at_once} at once, then {per_second} a second")
        };
        match limiter.check_n(amount) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(until)) => {
                let wait = until.wait_time_from(limiter.clock().now()) + Duration::from_secs(1);
                Err(Cause::TooFast { why: why(), retry_seconds: wait.as_secs() }.into())
            }
            Err(_) => Err(Cause::TooBig(why()).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token(id: &str, role: Role) -> Token {
        Token { id: id.into(), role, owner: None, agent: None }
    }

    #[test]
    fn ten_thousand_agents_can_start_at_once_on_one_lab_token() {
        let (limits, lab) = (Limits::default(), token("lab", Role::Lab));
        (0..10_000 * 10).for_each(|_| limits.request(&lab, &Body::from("{}")).unwrap());
    }

    #[test]
    fn a_volunteer_that_sends_too_much_waits_and_no_other_does() {
        let limits = Limits::default();
        let bytes = bytes::Bytes::from(vec![0; 512 << 20]);
        let send = |id| limits.request(&token(id, Role::Volunteer), &Body::from(bytes.clone()));
        assert_eq!((0..20).take_while(|_| send("greedy").is_ok()).count(), 8);
        assert!(matches!(send("greedy").unwrap_err().cause(), Cause::TooFast { .. }));
        send("modest").unwrap();
    }

    #[test]
    fn a_token_that_asks_without_pause_is_stopped_after_its_burst() {
        let (limits, reader) = (Limits::default(), token("reader", Role::Read));
        let served = (0..1_000_000).take_while(|_| limits.request(&reader, &Body::empty()).is_ok());
        assert!((5000..1_000_000).contains(&served.count()));
    }

    #[test]
    fn an_ipv6_network_counts_as_one_address() {
        let asker = |address: &str| Asker::from(Peer(address.parse().unwrap()));
        assert!(asker("2001:db8::1") == asker("2001:db8::ffff:2"));
        assert!(asker("2001:db8::1") != asker("2001:db8:0:1::1"));
        assert!(asker("::ffff:192.0.2.1") != asker("::ffff:192.0.2.2"));
    }
}
