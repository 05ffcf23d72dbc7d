//! The command line, end to end.

mod docs;
mod layers;
mod output;
mod safety;
mod scenarios;
#[path = "../support/mod.rs"]
mod support;
mod traces;
