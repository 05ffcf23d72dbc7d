//! Reconciles what several documents say about the hardware.

use super::objects::conflict;
use crate::formats::facts::{Facts, Host, Origin, RabbitFacts};
use crate::machine::{Group, GroupId, Hardware};
use crate::syntax::{IdSet, hostlist};
use crate::{InputError, Result};
use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A document's name and kind.
type Source = (Arc<str>, Origin);

/// The hardware that all documents agree on.
#[derive(Default)]
pub(super) struct Inventory {
    pub groups: IndexVec<GroupId, Group>,
    /// By rank.
    pub hosts: BTreeMap<u32, Host>,
    /// Each without its hosts, which are in `links`.
    pub rabbits: BTreeMap<Arc<str>, RabbitFacts>,
    /// Each host's rabbit, and the file that says so.
    pub links: FxHashMap<Arc<str>, (Arc<str>, Arc<str>)>,
    /// The document that gave each rabbit's capacity.
    pub capacities: FxHashMap<Arc<str>, Source>,
    pub excluded: BTreeSet<Arc<str>>,
    /// The documents that gave hosts, with the ranks that each gave.
    sources: Vec<(Source, IdSet)>,
    tree: Option<Source>,
    pub notes: Vec<String>,
}

impl Inventory {
    pub fn new(mut surveys: Vec<(Arc<str>, Facts)>) -> Result<Self> {
        surveys.sort_by(|a, b| (a.1.origin, &a.0).cmp(&(b.1.origin, &b.0)));
        surveys.dedup_by(|a, b| a.1 == b.1);
        let mut inventory = Self::default();
        let mut named = Vec::new();
        for (file, survey) in surveys {
            let source = (file, survey.origin);
            if !survey.groups.is_empty() {
                if let Some((first, _)) = inventory.tree.replace(source.clone()) {
                    return Err(conflict(
                        &first,
                        &source.0,
                        "each describes a whole machine".into(),
                    ));
                }
                inventory.groups = survey.groups;
            }
            inventory.add_hosts(&source, survey.hosts)?;
            for rabbit in survey.rabbits {
                inventory.add_rabbit(&source, rabbit)?;
            }
            named.extend(survey.external);
        }
        inventory.settle_named_hosts(named);
        let unsized_rabbits: Vec<_> = inventory
            .rabbits
            .values()
            .filter(|rabbit| rabbit.capacity.is_none())
            .map(|rabbit| &*rabbit.name)
            .collect();
        if !unsized_rabbits.is_empty() {
            let list = hostlist::compress(unsized_rabbits);
            inventory.notes.push(format!("no file gives the capacity of {list}, so it counts as zero: add a rabbitmapping or the Storage objects"));
        }
        Ok(inventory)
    }

    fn source_of(&self, rank: u32) -> &str {
        self.sources
            .iter()
            .find(|(_, ranks)| ranks.contains(rank))
            .map_or("", |((file, _), _)| file)
    }

    fn add_hosts(&mut self, source: &Source, hosts: Vec<Host>) -> Result<()> {
        if hosts.is_empty() {
            return Ok(());
        }
        let (file, origin) = source;
        let ranks: IdSet = hosts.iter().map(|host| host.rank).collect();
        if let Some(((first, _), _)) = self
            .sources
            .iter()
            .find(|((_, other), known)| other == origin && !known.is_disjoint(&ranks))
        {
            let remedy =
                "give one description of the nodes with --cluster, and what jobs hold with --busy";
            return Err(
                InputError::new("they describe the same ranks differently", remedy)
                    .in_file(format!("{first} and {file}")),
            );
        }
        let known: FxHashMap<Arc<str>, u32> = self
            .hosts
            .values()
            .map(|host| (host.name.clone(), host.rank))
            .collect();
        if self.hosts.is_empty() {
            self.hosts = hosts.into_iter().map(|host| (host.rank, host)).collect();
        } else {
            hosts
                .into_iter()
                .try_for_each(|host| self.add_host(file, host, &known))?;
        }
        self.sources.push((source.clone(), ranks));
        Ok(())
    }

    fn add_host(&mut self, file: &str, host: Host, known: &FxHashMap<Arc<str>, u32>) -> Result<()> {
        let Host { name, rank, .. } = &host;
        let has_graph = self
            .tree
            .as_ref()
            .is_some_and(|(_, origin)| *origin == Origin::Graph);
        let (theirs, problem) = match (self.hosts.get_mut(rank), known.get(name)) {
            (Some(same), _) if same.name == *name => {
                let Err(problem) = merge(same, &host) else {
                    return Ok(());
                };
                (*rank, problem)
            }
            (_, Some(&other)) => (
                other,
                format!("{name} has rank {other} in the first, but {rank} in the second"),
            ),
            (Some(other), None) => (
                *rank,
                format!(
                    "rank {rank} is {} in the first, but {name} in the second",
                    other.name
                ),
            ),
            // Fluxion schedules only what is in its graph.
            (None, None) if has_graph => {
                self.excluded.insert(host.name);
                return Ok(());
            }
            (None, None) => {
                self.hosts.insert(host.rank, host);
                return Ok(());
            }
        };
        Err(conflict(self.source_of(theirs), file, problem))
    }

    /// Surveys come in rising authority on capacity and labels, except that a graph is the least.
    fn add_rabbit(&mut self, source: &Source, facts: RabbitFacts) -> Result<()> {
        let (file, name) = (&source.0, &facts.name);
        for host in facts.hosts {
            let (other, first) = self
                .links
                .entry(host.clone())
                .or_insert((name.clone(), file.clone()));
            if other != name {
                return Err(conflict(
                    first,
                    file,
                    format!("{host} is on {other} in the first, but on {name} in the second"),
                ));
            }
        }
        let rabbit = self
            .rabbits
            .entry(name.clone())
            .or_insert_with(|| RabbitFacts {
                name: name.clone(),
                ..RabbitFacts::default()
            });
        rabbit.group = rabbit.group.or(facts.group);
        rabbit.chunks = rabbit.chunks.or(facts.chunks);
        rabbit.build = rabbit.build.or(facts.build);
        if let Some((count, smallest)) = facts.chunks
            && facts.capacity != Some(smallest * count)
        {
            self.notes.push(format!("{file}: the ssd vertices of {name} differ in size, and --as-flux takes each as the smallest"));
        }
        rabbit.labels = facts.labels.or(rabbit.labels.take());
        if facts.capacity.is_some() {
            let before = self.capacities.insert(name.clone(), source.clone());
            if let Some((first, _)) = before
                .filter(|(_, origin)| *origin == source.1 && rabbit.capacity != facts.capacity)
            {
                return Err(conflict(
                    &first,
                    file,
                    format!("they give {name} different capacities"),
                ));
            }
            rabbit.capacity = facts.capacity;
        }
        Ok(())
    }

    /// Deals with the hosts that only the rabbits' documents name.
    fn settle_named_hosts(&mut self, external: Vec<Arc<str>>) {
        let ranked: FxHashSet<&str> = self.hosts.values().map(|host| &*host.name).collect();
        let unranked = self
            .links
            .keys()
            .chain(&external)
            .filter(|host| !ranked.contains(&***host))
            .cloned();
        let mut unranked: Vec<_> = unranked.unique().collect();
        unranked
            .sort_by(|a, b| (hostlist::split_number(a), a).cmp(&(hostlist::split_number(b), b)));
        if !self.hosts.is_empty() || unranked.is_empty() {
            return self.excluded.extend(unranked);
        }

        self.notes.push(
            "no R gives ranks and cores, so each node gets one core, and its rank by name".into(),
        );
        let hardware = Arc::new(Hardware::flat(IdSet::span(0, 1), IdSet::default()));
        self.hosts = (0..)
            .zip(unranked)
            .map(|(rank, name)| (rank, Host::new(name, rank, hardware.clone())))
            .collect();
    }

    /// Every rank that a document gave, whether or not jobs may use it.
    pub fn ranks(&self) -> IdSet {
        let mut all = IdSet::default();
        self.sources.iter().for_each(|(_, ranks)| all.add(ranks));
        all
    }

    pub fn exclude(&mut self, test: impl Fn(&Host) -> bool) {
        let gone = self.hosts.extract_if(.., |_, host| test(host));
        self.excluded.extend(gone.map(|(_, host)| host.name));
    }
}

/// Adds what a second document says of a host, or says how the two disagree.
fn merge(known: &mut Host, host: &Host) -> std::result::Result<(), String> {
    let (first, second) = (&known.hardware, &host.hardware);
    let agree = first.cores() == second.cores() && first.gpus() == second.gpus();
    // A graph in shorthand leaves out what is inside its nodes.
    if !agree && !first.cores().is_empty() {
        let [first, second] = [first, second].map(|hardware| {
            let (cores, gpus) = (hardware.cores().to_string(), hardware.gpus().to_string());
            format!("cores {cores:?} and GPUs {gpus:?}")
        });
        return Err(format!(
            "{} has {first} in the first, but {second} in the second",
            host.name
        ));
    }
    let detail = |hardware: &Hardware| hardware.domains.len() + hardware.pools.len();
    if !agree || detail(second) > detail(first) {
        known.hardware = second.clone();
    }
    known.properties.extend_from_slice(&host.properties);
    Ok(())
}
