//! The real agent and real child processes, against a controller that each test scripts.

#![cfg(unix)]

mod builds;
mod controller;
mod devices;
mod ending;
mod farm;
mod processes;
mod reports;
mod signing;
