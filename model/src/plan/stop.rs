//! What ends a search before its proof.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    /// The time limit. It is the only one that more time lifts.
    Time,
    Interrupt,
    /// The job's slots can share a node in too many ways.
    Patterns,
    /// A budget of attempts, as explanations have.
    Tries,
    /// HiGHS failed, or its answer did not hold in exact arithmetic.
    Numerics,
    /// Some values of the request's choices pass a limit on input.
    Limit,
    /// Every method for many jobs was tried, and the answer still differs from the bound.
    Methods,
}

impl std::fmt::Display for Stop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Time => "the time limit came",
            Self::Interrupt => "the search was interrupted",
            Self::Patterns => "the search met too many ways for the job's slots to share a node",
            Self::Tries => "the search used up its attempts",
            Self::Numerics => "HiGHS ran into numerical trouble",
            Self::Limit => "one of the job's alternatives passed a limit on input",
            Self::Methods => "the search ran out of methods",
        })
    }
}
