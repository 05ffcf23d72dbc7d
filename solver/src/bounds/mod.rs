//! What arithmetic alone proves.

mod counts;
mod needs;
mod nodes;

pub use counts::Screen;
pub use needs::Needs;
pub use nodes::{Outlook, Threshold};
