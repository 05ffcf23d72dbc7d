//! What one rabbit can hold.

mod allot;
mod loads;
mod stock;

pub use allot::{Allot, Exclusion, Reason, exclusions, is_counted};
pub use loads::{Beside, Combinations};
pub use stock::{SetMask, Stock, mask, needs_links, sets_where, stocks};
