//! Machines, states and graphs to measure on.

use crate::Bench;
use itertools::Itertools;
use rand::RngExt;
use serde_json::{Value, json};
use std::fmt::Write;
use warren_model::syntax::IdSet;
use warren_model::{Cluster, Sources};

pub const EL_CAPITAN: usize = 696;
pub const CAPACITY: u64 = 17_529_847_545_856;

/// A machine and what is busy on it, as files and as loaded.
pub struct Site {
    pub flags: Vec<String>,
    pub cluster: Cluster,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Idle,
    /// Each chassis has its own share of nodes and bytes taken; some nodes are partly held.
    Fragmented,
    /// The same, on three kinds of chassis.
    Mixed,
}

impl Site {
    pub fn arguments<'a>(&'a self, command: &'a str, rest: &[&'a str]) -> Vec<&'a str> {
        [command]
            .into_iter()
            .chain(self.flags.iter().map(String::as_str))
            .chain(rest.iter().copied())
            .collect()
    }
}

impl Bench {
    pub fn site(&mut self, chassis: usize, state: State) -> Site {
        let block = |count, gpus, memory, capacity| json!({ "count": count, "cores": 96, "gpus": gpus, "sockets": 4, "memory": memory, "capacity": capacity });
        let blocks = match state {
            State::Mixed => vec![
                block(chassis / 2, 4, "512GiB", CAPACITY),
                block(chassis / 3, 8, "1TiB", 2 * CAPACITY),
                block(chassis / 6, 0, "256GiB", CAPACITY / 2),
            ],
            _ => vec![block(chassis, 4, "512GiB", CAPACITY)],
        };
        let name = format!("{chassis}-{}", self.random.random::<u32>());
        let machine = self.write(
            &format!("machine-{name}.json"),
            &json!({ "kind": "Machine", "version": 1, "groups": { "rack": 8 }, "chassis": blocks })
                .to_string(),
        );
        let mut sources = Sources::of(&machine);
        let mut flags = vec!["-c".into(), machine];
        if state != State::Idle {
            let busy = self
                .busy(chassis, &sources.load().unwrap().cluster)
                .iter()
                .join("\n");
            let busy = self.write(&format!("busy-{name}.json"), &busy);
            sources.busy.push(busy.clone().into());
            flags.extend(["--busy".into(), busy]);
        }
        Site {
            flags,
            cluster: sources.load().unwrap().cluster,
        }
    }

    fn busy(&mut self, chassis: usize, idle: &Cluster) -> Vec<Value> {
        let (mut held, mut documents) = (Vec::new(), Vec::new());
        for index in 0..chassis {
            let share = self.random.random::<f64>().powi(3);
            for rank in (16 * index as u32..).take(16) {
                let cores = if self.random.random_bool(0.02) {
                    self.random.random_range(1..96)
                } else {
                    96
                };
                let gpus = idle
                    .machine
                    .hardware_of(idle.machine.ranked(rank).unwrap())
                    .gpus()
                    .len()
                    * u64::from(cores)
                    / 96;
                held.extend(
                    (cores < 96 || self.random.random_bool(share * 0.9))
                        .then_some(((cores, gpus as u32), rank)),
                );
            }
            let label = if self.random.random_bool(0.2) {
                "mgtmdt"
            } else {
                "ost"
            };
            let size = (idle.free_bytes(index.into()).0 as f64
                * self.random.random::<f64>().powi(2)
                * 0.95) as u64;
            let set = json!({ "label": label, "allocationSize": size, "storage": [{ "name": format!("rabbit{index}"), "allocationCount": 1 }] });
            documents.push(json!({ "kind": "Servers", "metadata": { "name": format!("fluxjob-{index}") }, "spec": { "allocationSets": [set] } }));
        }
        let ranks: IdSet = held.iter().map(|(_, rank)| *rank).collect();
        let entry = |((cores, gpus), ranks): ((u32, u32), Vec<u32>)| json!({ "rank": IdSet::from_iter(ranks), "children": { "core": IdSet::span(0, cores), "gpu": IdSet::span(0, gpus) } });
        let entries = held
            .into_iter()
            .into_group_map()
            .into_iter()
            .sorted()
            .map(entry)
            .collect_vec();
        documents.push(json!({ "version": 1, "execution": { "R_lite": entries, "nodelist": [format!("node[{ranks}]")] } }));
        documents
    }

    /// From `least` to `most`, with each order of magnitude equally likely.
    pub fn spread(&mut self, least: u64, most: u64) -> u64 {
        (least as f64 * (most as f64 / least as f64).powf(self.random.random())).round() as u64
    }
}

/// A graph in the form that dws2jgf writes, with its ssds marked up.
pub fn graph(chassis: usize) -> String {
    let (mut nodes, mut edges, mut next) = (String::new(), String::new(), 0);
    let mut add = |parent: Option<usize>, metadata: &str, path: &str| {
        let comma = |text: &String| if text.is_empty() { "" } else { ", " };
        write!(
            nodes,
            r#"{}{{"id": "{next}", "metadata": {{{metadata}, "paths": {{"containment": "{path}"}}}}}}"#,
            comma(&nodes)
        )
        .unwrap();
        parent.inspect(|parent| {
            write!(
                edges,
                r#"{}{{"source": "{parent}", "target": "{next}"}}"#,
                comma(&edges)
            )
            .unwrap()
        });
        next += 1;
        Some(next - 1)
    };
    let root = add(None, r#""type": "cluster", "name": "elcap""#, "/elcap");
    for index in 0..chassis {
        let path = format!("/elcap/chassis{index}");
        let chassis = add(
            root,
            &format!(
                r#""type": "chassis", "id": {index}, "properties": {{"rabbit": "rabbit{index}", "ssdcount": "36"}}"#
            ),
            &path,
        );
        for ssd in 0..36 {
            add(
                chassis,
                r#""type": "ssd", "unit": "GiB", "size": 453"#,
                &format!("{path}/ssd{ssd}"),
            );
        }
        for rank in (16 * index..).take(16) {
            let name = format!("elcap{}", 1001 + rank);
            let node = add(
                chassis,
                &format!(r#""type": "node", "name": "{name}", "rank": {rank}"#),
                &format!("{path}/{name}"),
            );
            for (kind, id) in (0..4)
                .map(|id| ("gpu", id))
                .chain((0..96).map(|id| ("core", id)))
            {
                add(
                    node,
                    &format!(r#""type": "{kind}", "id": {id}, "rank": {rank}"#),
                    &format!("{path}/{name}/{kind}{id}"),
                );
            }
        }
    }
    format!(r#"{{"graph": {{"directed": false, "nodes": [{nodes}], "edges": [{edges}]}}}}"#)
}

pub fn directive(kind: &str, gib: u64, index: usize, profile: &str) -> String {
    format!("#DW jobdw type={kind} capacity={gib}GiB name=fs{index} profile={profile}")
}
