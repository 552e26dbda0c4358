//! What the controller and the agents both mean: job files, targets, suite kinds, results and the
//! wire format. Nothing here starts a process, opens a socket or reads a clock.

pub mod conv;

pub mod device;

pub mod fault;

pub mod result;

pub mod suite;
