//! End-to-end tests: the real binary, as users, agents and controllers run it.

mod backup;
mod bad_input;
mod blame;
mod builds;
mod controllers;
mod dashboard;
mod debian;
mod examples;
mod faults;
mod first_day;
mod first_release;
mod gate;
mod googletest;
mod harness;
mod health;
mod joining;
mod nightlies;
mod reports;
mod service;
mod settings;
mod starts;
mod supervision;
mod tools;
mod transport;
mod verification;
mod windows;
