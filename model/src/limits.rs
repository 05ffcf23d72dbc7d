//! Limits on input, each far above real use. docs/limits.md lists them for users.

/// Bytes in a JSON file: ten times the JGF of El Capitan.
pub const JSON_BYTES: u64 = 3 << 30;
/// Bytes in any other file.
pub const TEXT_BYTES: u64 = 256 << 20;
/// Levels of nesting in a document, a shape or a query.
pub const DEPTH: usize = 64;
/// YAML events that aliases may expand to.
pub const ALIAS_EVENTS: usize = 1_000_000;
/// Hosts in a hostlist or a machine.
pub const HOSTS: u64 = 2_000_000;
/// Bytes in a host name.
pub const HOST_NAME: usize = 253;
/// Cores or GPUs in a node.
pub const CORES: u64 = 1 << 20;
/// A resource count.
pub const COUNT: u64 = 1 << 50;
/// A size in bytes.
pub const BYTES: u64 = 1 << 60;
/// Vertices in a request.
pub const VERTICES: usize = 256;
/// Ways to take the `xor_slot`s of a job that is planned beside others.
pub const ALTERNATIVES: usize = 4096;
/// Allocation sets in a request.
pub const SETS: usize = 128;
/// Allocations in a set.
pub const ALLOCATIONS: u64 = 1_000_000;
/// Jobs in a workload, copies included.
pub const JOBS: u64 = 10_000_000;
/// Entries in a workload, each of which is kept as a whole request.
pub const ENTRIES: usize = 500_000;
/// Jobs in a trace, all of which may be waiting at once.
pub const TRACE_JOBS: u64 = 3_000_000;
/// A job's submission or run time, in seconds.
pub const SECONDS: f64 = 1e12;
