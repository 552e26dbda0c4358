//! Tests of the controller as a whole.

mod http;
mod nightly;
