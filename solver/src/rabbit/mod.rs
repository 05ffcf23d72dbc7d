//! What one rabbit can hold. Bytes, labels, keys, one target and the site's cap are worked out only here.

mod allot;
mod loads;
mod stock;
mod worth;

pub use allot::{Allot, Exclusion, Reason, exclusions, further};
pub use loads::{Beside, Combinations};
pub use stock::{
    Allowance, SetMask, Stock, Stocks, free_space, mask, needs_links, room_for, rooms, space_of,
    stocks,
};
pub use worth::{Knapsack, Rounding};
