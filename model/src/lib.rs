//! The nouns of warren: machines, requests and plans, their file formats, and the checker.
//!
//! Data flows one way: documents are [`load`]ed into a [`Cluster`] and a [`Request`], the request
//! is lowered to a [`demand::Demand`], and a placement of that demand becomes a [`Plan`], which
//! [`check`] verifies. The solver is in the `warren-solver` crate.

pub mod check;
pub mod demand;
pub mod document;
mod error;
pub mod formats;
pub mod limits;
pub mod load;
pub mod machine;
pub mod overview;
pub mod plan;
pub mod request;
pub mod syntax;
pub mod trace;
pub mod workload;

pub use error::{InputError, Result};
pub use load::Sources;
pub use machine::Cluster;
pub use plan::{Plan, Status};
pub use request::{Request, RequestBuilder};
pub use syntax::Bytes;
