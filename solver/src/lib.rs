//! Plans Flux jobs on machines with near-node flash, with an integer program and HiGHS.
//!
//! Load a [`Cluster`](warren_model::Cluster), build a [`Request`](warren_model::Request), and
//! [`solve`]. Every plan has passed the independent checker before it is returned.
//!
//! ```
//! use warren_model::{RequestBuilder, Sources, Status};
//! use warren_solver::{Options, solve};
//!
//! let mut cluster = Sources::of("tuolumne").load()?.cluster;
//! let request = RequestBuilder::nodes(17)
//!     .dw("#DW jobdw type=lustre capacity=50TiB name=scratch")
//!     .build(&cluster)?;
//!
//! let plan = solve(&cluster, &request, &Options::default())?;
//! assert_eq!(plan.status, Status::Optimal);
//! assert_eq!(plan.servers[0].spec.allocation_sets[0].count(), 4);
//!
//! // Later requests see what this one took.
//! cluster.take(plan.holding(&cluster.machine)?);
//! assert_eq!(cluster.idle_nodes(), 1152 - 17);
//! # Ok::<(), warren_solver::Error>(())
//! ```
//!
//! [`planning`] places many jobs at once, and [`replay`] places them over time.

mod bounds;
mod choices;
mod classes;
mod deadline;
mod decode;
mod error;
mod explain;
mod export;
mod formulation;
pub mod planning;
mod program;
mod rabbit;
pub mod replay;
mod solve;
mod submit;

pub use deadline::TimeLimit;
pub use error::Error;
pub use export::{Weights, export_model};
pub use solve::{Options, solve};
pub use submit::{Submission, submission};
