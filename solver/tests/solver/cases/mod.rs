//! Random machines and jobs, as plain data that the referee reads and as warren's own inputs.

mod cluster;
mod draw;
mod draw_extras;
mod draw_job;
mod draw_large;
mod draw_site;
pub mod job;
pub mod kinds;
mod request;
pub mod site;

pub use draw::Draw;
pub use job::{Job, Strategy, Tree};

pub const GIB: u64 = 1 << 30;
