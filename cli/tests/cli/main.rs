//! The command line, end to end.

mod docs;
mod fixes;
mod jobspec;
mod layers;
mod output;
mod plugins;
mod safety;
mod scenarios;
mod site;
#[path = "../support/mod.rs"]
mod support;
mod traces;
