//! The link to the controller: a long poll that brings orders, and a spool that sends reports.

mod backoff;
mod page;
mod poller;
mod privacy;
mod sender;
mod spool;
mod writer;

pub use self::poller::Poller;
pub use self::privacy::Privacy;
pub use self::spool::{Delivery, Spool};
pub use self::writer::SpoolWriter;
