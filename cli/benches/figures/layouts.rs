//! The Lustre layouts of stock Flux beside the launcher's, on the nodes that Flux would choose.

use crate::inputs::directive;
use crate::streams::{THETA, THETA_NODES};
use crate::{Bench, outside, row};
use rand::RngExt;
use std::collections::HashMap;
use std::ops::RangeInclusive;
use warren_model::demand::{Depths, Target};
use warren_model::document::Document;
use warren_model::machine::{Holding, HoldingId};
use warren_model::trace::Trace;
use warren_model::{Cluster, Plan, RequestBuilder, Sources};
use warren_solver::Options;
use warren_solver::replay::{self, Ran, Scenario};

const MGT_KEY: &str = "lustre-mgt";

/// The storage of the running jobs under one way of laying it out.
struct Ledger {
    cluster: Cluster,
    running: Vec<(f64, HoldingId)>,
    /// Each job's most OSTs on a rabbit.
    depths: Vec<u64>,
    collisions: u64,
}

impl Ledger {
    fn new(cluster: &Cluster) -> Self {
        Self {
            cluster: cluster.clone(),
            running: Vec::new(),
            depths: Vec::new(),
            collisions: 0,
        }
    }

    fn advance(&mut self, now: f64) {
        for (_, receipt) in self.running.extract_if(.., |(end, _)| *end <= now) {
            self.cluster.release(receipt);
        }
    }

    /// A job whose MGT meets another is killed, and so holds nothing.
    fn start(&mut self, plan: &Plan, end: f64) {
        let mut allocations = plan.holding(&self.cluster.machine).unwrap().allocations;
        let mut collides = false;
        for set in allocations.iter_mut().filter(|set| &*set.label == "mgtmdt") {
            set.keys = vec![MGT_KEY.into()];
            let mut rabbits = set.counts.iter().map(|&(at, _)| self.cluster.state(at));
            collides |= rabbits.any(|rabbit| !rabbit.keys.is_empty());
        }
        let holding = Holding {
            allocations,
            ..Holding::default()
        };
        self.depths
            .push(Depths::of_holding(&holding).of(Target::Ost));
        if collides {
            self.collisions += 1;
        } else {
            self.running.push((end, self.cluster.take(holding)));
        }
    }

    fn stacked_percent(&self) -> f64 {
        let stacked = self.depths.iter().filter(|&&depth| depth > 1);
        100.0 * stacked.count() as f64 / self.depths.len() as f64
    }

    fn summary(&self) -> String {
        format!(
            "{:.1}% stacked, at most {} on a rabbit, {} MGT collisions",
            self.stacked_percent(),
            self.depths.iter().max().unwrap(),
            self.collisions
        )
    }
}

fn on_its_nodes(cluster: &Cluster, predicted: &Plan, dw: &str) -> Plan {
    let r = serde_json::to_value(&predicted.r).unwrap();
    let builder = RequestBuilder {
        on: Some(Document::from_value("R", r)),
        ..RequestBuilder::default()
    };
    let options = Options {
        explain: false,
        ..Options::default()
    };
    warren_solver::solve(cluster, &builder.dw(dw).build(cluster).unwrap(), &options).unwrap()
}

fn compare(bench: &mut Bench, mut trace: Trace, per_node: RangeInclusive<u64>) {
    let cluster = Sources::of("tuolumne").load().unwrap().cluster;
    let scale = cluster.idle_nodes() as f64 / THETA_NODES;
    let mut directives = HashMap::new();
    for record in &mut trace.records {
        record.nodes = (record.nodes as f64 * scale).round().max(1.0) as u64;
        if bench.random.random_bool(0.5) {
            let gib = record.nodes * bench.random.random_range(per_node.clone());
            let dw = directive("lustre", gib, 0, "default");
            record.dw = Some(dw.as_str().into());
            directives.insert(record.name.clone(), dw);
        }
    }
    let scenario = Scenario {
        as_flux: Some(cluster.chunks()),
        ..Scenario::default()
    };
    let (mut stock, mut launcher, mut refused) = (Ledger::new(&cluster), Ledger::new(&cluster), 0);
    let mut lay_out = |ran: &Ran, predicted: &Plan| {
        let Some(dw) = directives.get(&ran.name) else {
            return;
        };
        stock.advance(ran.start);
        stock.start(predicted, ran.end);
        launcher.advance(ran.start);
        let plan = on_its_nodes(&launcher.cluster, predicted, dw);
        let is_placed = plan.status.is_placed();
        refused += u64::from(!is_placed);
        launcher.start(if is_placed { &plan } else { predicted }, ran.end);
    };
    let arrivals = replay::arrivals(&trace, &cluster, &scenario).unwrap();
    replay::replay(&cluster, &arrivals, &scenario, &mut lay_out).unwrap();
    let (least, most) = per_node.into_inner();
    row(
        &format!(
            "layouts of Theta's {} Lustre jobs at Tuolumne size, {least} to {most} GiB a node",
            stock.depths.len()
        ),
        &format!(
            "stock: {}. Launcher: {}; {refused} left to stock",
            stock.summary(),
            launcher.summary()
        ),
        "10% stacked",
        launcher.stacked_percent() <= 10.0,
    );
}

pub fn layouts(bench: &mut Bench) {
    let Some(data) = outside("WARREN_DATA") else {
        return;
    };
    for per_node in [16..=250, 64..=800] {
        let trace = Trace::read(&data.join(THETA), None).unwrap();
        compare(bench, trace, per_node);
    }
}
