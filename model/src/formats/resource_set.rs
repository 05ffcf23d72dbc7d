//! R, Flux's resource set (RFC 20).

use super::facts::{Facts, Host, Origin};
use crate::error::refuse;
use crate::machine::{Hardware, Machine, Share, Stretch};
use crate::syntax::{IdSet, counted, hostlist, or_default};
use crate::{Result, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceSet {
    pub version: u32,
    pub execution: Execution,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Execution {
    #[serde(rename = "R_lite", deserialize_with = "or_default")]
    pub entries: Vec<Entry>,
    #[serde(deserialize_with = "crate::syntax::texts")]
    pub nodelist: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nslots: Option<u64>,
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub properties: BTreeMap<String, IdSet>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starttime: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expiration: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub rank: IdSet,
    pub children: Children,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Children {
    pub core: IdSet,
    #[serde(default, skip_serializing_if = "IdSet::is_empty")]
    pub gpu: IdSet,
}

/// Ranks in a row of one entry of an R, found in a machine.
#[derive(Debug, Clone, Copy)]
pub struct Member {
    /// The first of them.
    pub rank: u32,
    pub nodes: Stretch,
    /// Its index in `R_lite`.
    pub entry: usize,
}

impl Children {
    pub(crate) fn within_limit(&self) -> Result<()> {
        if self.core.len().max(self.gpu.len()) > limits::CORES {
            refuse!("a node has more than {} cores or GPUs", limits::CORES; "check the idsets of its cores and GPUs");
        }
        Ok(())
    }
}

impl ResourceSet {
    /// Its ranks in ascending order, with the index of their entry.
    fn ranges(&self) -> Result<Vec<(RangeInclusive<u32>, usize)>> {
        if self.version != 1 {
            refuse!("R has version {}", self.version; "give an R of version 1, as `flux resource R` prints");
        }
        let entries = &self.execution.entries;
        if entries.iter().map(|entry| entry.rank.len()).sum::<u64>() > limits::HOSTS {
            refuse!("R_lite has more than {} ranks", limits::HOSTS; "check its rank idsets");
        }
        entries
            .iter()
            .try_for_each(|entry| entry.children.within_limit())?;
        let mut ranges: Vec<_> = entries
            .iter()
            .enumerate()
            .flat_map(|(index, entry)| entry.rank.ranges().map(move |ranks| (ranks, index)))
            .collect();
        ranges.sort_unstable_by_key(|(ranks, _)| *ranks.start());
        if let Some(twice) = ranges
            .windows(2)
            .find(|pair| pair[0].0.end() >= pair[1].0.start())
        {
            refuse!("R_lite lists rank {} twice", twice[1].0.start(); "give each rank one entry");
        }
        Ok(ranges)
    }

    fn ranks(&self) -> Result<Vec<(u32, usize)>> {
        let each =
            |(ranks, entry): (RangeInclusive<u32>, usize)| ranks.map(move |rank| (rank, entry));
        Ok(self.ranges()?.into_iter().flat_map(each).collect())
    }

    fn hosts(&self, ranks: usize) -> Result<Vec<Arc<str>>> {
        let hosts = hostlist::expand_all(&self.execution.nodelist).map_err(|e| e.at("nodelist"))?;
        if hosts.len() != ranks {
            refuse!("R_lite has {} but nodelist has {}", counted(ranks as u64, "rank"), counted(hosts.len() as u64, "host"); "list one host for each rank, in rank order");
        }
        Ok(hosts)
    }

    /// Finds each rank's host in a machine, by name: a nested Flux instance renumbers its ranks.
    /// Hosts that the machine excludes are left out.
    pub fn members(&self, machine: &Machine) -> Result<Vec<Member>> {
        self.members_cut_at(machine, &[])
    }

    /// The same, with a new member at each of these ascending ranks.
    pub(crate) fn members_cut_at(&self, machine: &Machine, cuts: &[u64]) -> Result<Vec<Member>> {
        let find = || match self.at_same_ranks(self.ranges()?, machine, cuts) {
            Some(members) => Ok(members),
            None => self.by_name(machine),
        };
        find().map_err(|e| e.at("execution"))
    }

    /// `None` unless the machine has the same hosts at these ranks.
    fn at_same_ranks(
        &self,
        ranges: Vec<(RangeInclusive<u32>, usize)>,
        machine: &Machine,
        cuts: &[u64],
    ) -> Option<Vec<Member>> {
        let (mut members, mut cuts) = (Vec::new(), cuts.iter().copied().peekable());
        for (ranks, entry) in ranges {
            let (mut next, end) = (u64::from(*ranks.start()), u64::from(*ranks.end()) + 1);
            while next < end {
                while cuts.next_if(|&cut| cut <= next).is_some() {}
                let (rank, until) = (next as u32, cuts.peek().map_or(end, |&cut| cut.min(end)));
                let (nodes, _) = machine
                    .stretch_from(machine.ranked(rank)?)
                    .split(until - next);
                members.push(Member { rank, nodes, entry });
                next += nodes.count();
            }
        }
        let hosts = machine.hostlist(members.iter().map(|member| member.nodes));
        (self.execution.nodelist == [hosts]).then_some(members)
    }

    fn by_name(&self, machine: &Machine) -> Result<Vec<Member>> {
        let (ranks, mut members) = (self.ranks()?, Vec::new());
        for (host, (rank, entry)) in self.hosts(ranks.len())?.into_iter().zip(ranks) {
            match machine
                .ranked(rank)
                .filter(|&node| machine.nodes[node].name == host)
                .or_else(|| machine.host(&host))
            {
                Some(node) => members.push(Member {
                    rank,
                    nodes: node.into(),
                    entry,
                }),
                None if machine.excluded.contains(&host) => {}
                None => {
                    refuse!("the machine has no node named {host}"; "give the --cluster that this R belongs to")
                }
            }
        }
        Ok(members)
    }

    /// Reads it as the description of a machine.
    pub(crate) fn survey(&self) -> Result<Facts> {
        let ranks = self.ranks().map_err(|e| e.at("execution"))?;
        let names = self.hosts(ranks.len()).map_err(|e| e.at("execution"))?;
        let flat = |entry: &Entry| {
            Arc::new(Hardware::flat(
                entry.children.core.clone(),
                entry.children.gpu.clone(),
            ))
        };
        let hardware: Vec<_> = self.execution.entries.iter().map(flat).collect();
        let mut hosts: Vec<_> = names
            .into_iter()
            .zip(ranks)
            .map(|(name, (rank, entry))| Host::new(name, rank, hardware[entry].clone()))
            .collect();
        for (property, ranks) in &self.execution.properties {
            let property: Arc<str> = property.as_str().into();
            for range in ranks.ranges() {
                let first = hosts.partition_point(|host| host.rank < *range.start());
                let having = hosts[first..]
                    .iter_mut()
                    .take_while(|host| host.rank <= *range.end());
                having.for_each(|host| host.properties.push(property.clone()));
            }
        }
        Ok(Facts {
            hosts,
            ..Facts::new(Origin::ResourceSet)
        })
    }
}

pub(crate) const FLUX_R: &str = "give R as `flux resource R` or `flux job info ID R` prints it";

impl From<&Children> for Share {
    fn from(children: &Children) -> Self {
        Self {
            cores: children.core.clone(),
            gpus: children.gpu.clone(),
            pools: Vec::new(),
        }
    }
}
