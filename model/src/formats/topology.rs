//! The inside of nodes as RFC 49 describes it, under an R's `scheduling` key.

use super::facts::Facts;
use super::resource_set::Children;
use crate::Result;
use crate::error::refuse;
use crate::machine::{Hardware, Pool};
use crate::syntax::{Bytes, IdSet, typed};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Deserialize)]
struct Entry {
    ranks: IdSet,
    topo: Locality,
}

#[derive(Deserialize)]
struct Locality {
    #[serde(default)]
    cores: IdSet,
    #[serde(default)]
    gpus: IdSet,
    /// In GiB.
    memory: Option<u64>,
    #[serde(default)]
    storage: Vec<Drive>,
    #[serde(flatten)]
    children: BTreeMap<String, Vec<Locality>>,
}

#[derive(Deserialize)]
struct Drive {
    capacity: f64,
    unit: Option<String>,
}

/// Gives the hosts of an R the topology in its `scheduling.children`.
pub fn apply(children: &Value, survey: &mut Facts) -> Result<()> {
    for entry in typed::<Vec<Entry>>(children, "give each child `ranks` and `topo`, as in RFC 49")?
    {
        let mut built: FxHashMap<Arc<Hardware>, Arc<Hardware>> = FxHashMap::default();
        for host in survey
            .hosts
            .iter_mut()
            .filter(|host| entry.ranks.contains(host.rank))
        {
            if !built.contains_key(&host.hardware) {
                if host.hardware.domains.len() > 1 || !host.hardware.pools.is_empty() {
                    refuse!("rank {} has two topologies", host.rank; "list each rank under one child");
                }
                let mut hardware = (*host.hardware).clone();
                fill(&mut hardware, 0, &entry.topo)?;
                built.insert(host.hardware.clone(), Arc::new(hardware));
            }
            host.hardware = built[&host.hardware].clone();
        }
    }
    Ok(())
}

fn fill(hardware: &mut Hardware, domain: usize, locality: &Locality) -> Result<()> {
    Children {
        core: locality.cores.clone(),
        gpu: locality.gpus.clone(),
    }
    .within_limit()?;
    // The topology is the whole node's, while R_lite may grant only part of it.
    let (cores, gpus) = (
        locality.cores.within(hardware.cores()),
        locality.gpus.within(hardware.gpus()),
    );
    let mut others = (1..hardware.domains.len())
        .filter(|&other| !hardware.contains(other, domain))
        .map(|other| &hardware.domains[other]);
    if others.any(|other| !other.cores.is_disjoint(&cores) || !other.gpus.is_disjoint(&gpus)) {
        refuse!("the cores {cores} or the GPUs {gpus} lie in two domains"; "list each core and GPU in one domain");
    }
    hardware.add_processors(domain, &cores, &gpus);
    let mut add = |kind: &str, size: Bytes| {
        Pool {
            kind: kind.into(),
            domain,
            size: size.0,
            unit: Some(Bytes::GIB.0),
        }
        .join(&mut hardware.pools)
    };
    locality
        .memory
        .inspect(|&gib| add("memory", Bytes::GIB * gib));
    for drive in &locality.storage {
        add(
            "storage",
            format!(
                "{}{}",
                drive.capacity,
                drive.unit.as_deref().unwrap_or("GiB")
            )
            .parse()?,
        );
    }
    for (kind, children) in &locality.children {
        for child in children {
            let index = hardware.add_domain(kind.as_str().into(), domain);
            fill(hardware, index, child)?;
        }
    }
    Ok(())
}
