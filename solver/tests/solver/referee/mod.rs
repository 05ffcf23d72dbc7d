//! The rules of docs/rules.md, applied by trying everything. It shares nothing with warren.

mod best;
mod compute;
mod effort;
mod flux;
mod lower;
mod settle;
mod storage;
mod together;

pub use best::{Best, best, fits};
pub use effort::{is_searchable, knows};
pub use together::Claims;
