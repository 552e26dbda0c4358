//! The dashboard in a real browser, on untidy nights.

mod actions;
mod cases;
mod front;
mod layout;
mod live;
mod runs;

const CONVOLUTIONS: &str =
    r#"  - {name: net, kind: conv, runner: miopen, cases: "${build}/net.txt"}"#;
