//! The solver against an exhaustive search, against laws, and on cases whose answers are known.

mod answers;
mod audit;
mod cases;
mod checker;
mod exhaustive;
mod export;
mod laws;
mod planning;
mod proofs;
mod property;
mod referee;
mod replay;
mod sizing;
mod worked;

use std::time::Duration;
use warren_model::document::Document;
use warren_model::load::Loaded;
use warren_model::{Cluster, Plan, Request, RequestBuilder, Sources};
use warren_solver::planning::Run;
use warren_solver::replay::Scenario;
use warren_solver::{Options, TimeLimit};

fn machine(source: &str) -> Cluster {
    Sources::of(source).load().unwrap().cluster
}

fn documents(text: &str) -> Vec<Document> {
    Document::parse("test", text).unwrap()
}

fn site(cluster: &str, busy: &str) -> Cluster {
    Loaded::from_documents(documents(cluster), documents(busy))
        .unwrap()
        .cluster
}

fn request(cluster: &Cluster, builder: RequestBuilder, files: &str) -> Request {
    RequestBuilder {
        documents: documents(files),
        ..builder
    }
    .build(cluster)
    .unwrap()
}

fn solve(cluster: &Cluster, request: &Request) -> Plan {
    warren_solver::solve(cluster, request, &Options::default()).unwrap()
}

/// Options without explanations.
fn options(limit: Duration) -> Options {
    Options {
        limit: TimeLimit::of(limit),
        explain: false,
        ..Options::default()
    }
}

fn run(lose: u64, limit: Duration) -> Run<'static> {
    Run {
        lose,
        ..Run::within(TimeLimit::of(limit))
    }
}

fn scenario(limit: Duration) -> Scenario {
    Scenario {
        limit: TimeLimit::of(limit),
        ..Scenario::default()
    }
}

/// The seeds that a property test draws.
///
/// `WARREN_SEEDS` multiplies their number, and `WARREN_FIRST_SEED` is the first.
/// There is always one, so `WARREN_SEEDS=0` reruns a single seed.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    let factor = std::env::var("WARREN_SEEDS").map_or(1.0, |text| text.parse().unwrap());
    let first = std::env::var("WARREN_FIRST_SEED").map_or(0, |text| text.parse().unwrap());
    first..first + 1.max((usual as f64 * factor) as u64)
}
