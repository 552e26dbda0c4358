//! `gtest` suites, through the interface that an agent uses.

mod commands;
mod ctest;
mod listing;
mod real;
mod support;
mod transcripts;
