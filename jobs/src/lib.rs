//! What the controller and the agents both mean: job files, targets, suite kinds, results and the
//! wire format. Nothing here starts a process, opens a socket or sets a timer.

pub mod ability;
pub mod archive;
pub mod blob;
mod boolean;
pub mod conv;
pub mod device;
pub mod fault;
pub mod id;
pub mod inspect;
pub mod job;
pub mod miopen;
pub mod report;
pub mod result;
pub mod selection;
pub mod signing;
pub mod suite;
pub mod target;
pub mod text;
pub mod wire;
