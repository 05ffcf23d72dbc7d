//! Cases where a proof is easy to get wrong, each with the answer worked out by hand.

mod many;
mod single;

use crate::{documents, request, site};
use warren_model::workload::{self, Job};
use warren_model::{Cluster, Plan, RequestBuilder};

const GIB: u64 = 1 << 30;
const TIB: u64 = 1 << 40;

/// A machine file with racks of four chassis.
fn built(chassis: &str) -> Cluster {
    site(&machine_file(chassis), "")
}

fn machine_file(chassis: &str) -> String {
    format!("{{kind: Machine, version: 1, groups: {{rack: 4}}, chassis: [{chassis}]}}")
}

fn without(cluster: &Cluster, hosts: &str) -> Cluster {
    let mut cluster = cluster.clone();
    cluster.set_down(hosts).unwrap();
    cluster
}

fn shape(shape: &str) -> RequestBuilder {
    RequestBuilder {
        shape: Some(shape.into()),
        ..RequestBuilder::default()
    }
}

/// One breakdown with one set. `rest` has its further keys.
fn set(strategy: &str, label: &str, bytes: u64, rest: &str) -> String {
    format!(
        "{{allocationSets: [{{allocationStrategy: Allocate{strategy}, label: {label}, minimumCapacity: {bytes}, {rest}}}]}}"
    )
}

fn plan(cluster: &Cluster, builder: RequestBuilder, sets: &[String]) -> Plan {
    crate::solve(cluster, &request(cluster, builder, &sets.join("\n---\n")))
}

fn jobs(cluster: &Cluster, list: &str) -> Vec<Job> {
    workload::read(&documents(&format!("{{jobs: [{list}]}}")), cluster, None).unwrap()
}
