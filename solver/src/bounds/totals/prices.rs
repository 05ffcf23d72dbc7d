//! A total that knows how nodes of different sizes mix on a rabbit.

use crate::bounds::{Infeasible, require};
use crate::rabbit::{Knapsack, Rounding, free_space};
use itertools::Itertools;
use warren_model::demand::Demand;
use warren_model::{Bytes, Cluster};

const STEPS: u64 = 1 << 14;
/// With more nodes to a chassis, the table is too large and one node hardly matters.
pub const MOST_PRICED_NODES: u64 = 64;
/// Whole prices up to this one add up exactly in single precision.
const HIGHEST: f64 = ((1 << f32::MANTISSA_DIGITS) / MOST_PRICED_NODES) as f64;

/// At any price for each job's nodes, they are worth no more than the best that each rabbit could serve.
///
/// The jobs come with their copies and that price. Poor prices only fail to refute.
pub fn check_prices(cluster: &Cluster, jobs: &[(&Demand, u64, f64)]) -> Result<(), Infeasible> {
    let free = free_space(cluster, None).into_iter_enumerated();
    let rabbits = free.map(|(id, free)| (free, u64::from(cluster.state(id).idle)));
    let rabbits = rabbits
        .filter(|(free, _)| *free > Bytes::ZERO)
        .collect_vec();
    let largest = rabbits.iter().fold((Bytes::ZERO, 0), |most, rabbit| {
        (most.0.max(rabbit.0), most.1.max(rabbit.1))
    });
    let highest = jobs.iter().map(|(.., price)| *price).fold(0.0, f64::max);
    if highest <= 0.0 || largest.1 > MOST_PRICED_NODES {
        return Ok(());
    }
    let (mut priced, mut needed) = (Vec::new(), 0u128);
    for &(demand, copies, price) in jobs {
        let (size, price) = (demand.bytes_per_node(), (price / highest * HIGHEST) as u32);
        if size > Bytes::ZERO && demand.flux.is_none() {
            let whole = demand.nodes.iter();
            let whole = whole.filter(|need| need.exclusive && !need.on_rabbit);
            let nodes = super::wide_sum(whole.map(|need| demand.total(need)));
            let worth = nodes.saturating_mul(u128::from(copies) * u128::from(price));
            needed = needed.saturating_add(worth);
            priced.push((size, price as f32));
        }
    }
    let table = Knapsack::new(priced, largest, STEPS, Rounding::Down);
    let served = rabbits.iter().map(|&(free, idle)| table.best(free, idle));
    require(needed <= served.map(|worth| worth as u128).sum())
}
