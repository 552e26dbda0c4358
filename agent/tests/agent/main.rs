//! The real agent and real child processes, against a controller that each test scripts.

#![cfg(unix)]

mod builds;
mod confinement;
mod controller;
mod devices;
mod ending;
mod farm;
mod owner;
mod processes;
mod reports;
mod signing;
