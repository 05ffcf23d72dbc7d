//! The solver against an exhaustive search, and on cases whose answers are known.

mod cases;
mod checker;
mod exhaustive;
mod export;
mod planning;
mod referee;
mod replay;
mod worked;

use warren_model::document::Document;
use warren_model::load::Loaded;
use warren_model::{Cluster, Plan, Request, RequestBuilder, Sources};
use warren_solver::Options;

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

/// How many seeds a property test draws. `WARREN_SEEDS` multiplies it, for a longer hunt.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("WARREN_SEEDS").map_or(1, |factor| factor.parse().unwrap())
}
