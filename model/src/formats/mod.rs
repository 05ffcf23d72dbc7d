//! One module per file format, each a typed view of its upstream contract.

pub mod breakdown;

pub mod computes;
pub(crate) mod flux_config;
pub(crate) mod jgf;
pub mod kube;
pub mod machine_file;
mod manager;
pub(crate) mod mapping;
pub(crate) mod policy;
mod services;
pub(crate) mod ssds;

pub(crate) mod facts;
pub mod resource_set;
pub mod servers;
pub(crate) mod topology;
