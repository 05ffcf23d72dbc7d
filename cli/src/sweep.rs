//! The result of a sweep, as it is printed and as shards store it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use warren_solver::replay::Results;

#[derive(Serialize, Deserialize)]
pub struct Sweep {
    pub kind: String,
    pub version: u32,
    /// Tells the shards of one sweep from those of another.
    pub id: String,
    /// How many runs the whole sweep has.
    pub total: usize,
    pub runs: Vec<SweepRun>,
}

#[derive(Serialize, Deserialize)]
pub struct SweepRun {
    pub index: usize,
    pub settings: Map<String, Value>,
    #[serde(flatten)]
    pub results: Results,
}

impl SweepRun {
    pub fn values(&self) -> impl Iterator<Item = String> + '_ {
        self.settings
            .values()
            .map(|value| value.as_str().unwrap_or_default().to_owned())
    }
}
