//! Sorts a machine's nodes into classes, working out each distinct state once.

use super::patterns::{NodeClass, Patterns, Sample};
use super::{Entry, Seen};
use crate::rabbit::needs_links;
use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use warren_model::Cluster;
use warren_model::machine::{ChassisId, HardwareId, NodeId, Processors, Share};
use warren_model::plan::Stop;

/// A node's build, whether it is a rabbit, the jobs that it admits as bits, and the processors that are held of it.
type Glance = (HardwareId, bool, u64, Option<Processors>);

pub(super) struct Classifier<'a> {
    cluster: &'a Cluster,
    patterns: Patterns<'a>,
    /// By job.
    needs_links: Vec<bool>,
    /// By job: whether it may use the node that is being read.
    admitted: Vec<bool>,
    is_unfiltered: bool,
    takes_only_idle: bool,
    whole: IndexVec<HardwareId, Option<Share>>,
    /// By all that the request can see of a node.
    known: FxHashMap<Vec<u64>, Option<usize>>,
    key: Vec<u64>,
    /// For the nodes of which that is no more than a glance shows.
    glanced: FxHashMap<Glance, Option<usize>>,
    last_idle: Option<(Glance, Option<usize>)>,
    sees_only_processors: bool,
    most_taken: OnceCell<Vec<u64>>,
    positions: FxHashMap<NodeClass, usize>,
    pub classes: Vec<NodeClass>,
    pub entries: Vec<Entry>,
    pub listed: Vec<(NodeId, usize)>,
}

impl<'a> Classifier<'a> {
    pub fn new(cluster: &'a Cluster, patterns: Patterns<'a>) -> Self {
        let demands = patterns.demands;
        Self {
            needs_links: demands.iter().map(|demand| needs_links(demand)).collect(),
            admitted: vec![true; demands.len()],
            is_unfiltered: demands
                .iter()
                .all(|demand| demand.filters.is_empty() && demand.on.is_none()),
            takes_only_idle: patterns.leaves.iter().all(|leaf| leaf.need.exclusive),
            whole: cluster.machine.hardware.iter().map(|_| None).collect(),
            known: FxHashMap::default(),
            key: Vec::new(),
            glanced: FxHashMap::default(),
            last_idle: None,
            sees_only_processors: patterns.lens.sees_only_processors(),
            most_taken: OnceCell::new(),
            positions: FxHashMap::default(),
            classes: Vec::new(),
            entries: Vec::with_capacity(cluster.machine.chassis.len()),
            listed: Vec::new(),
            cluster,
            patterns,
        }
    }

    /// Reads every chassis that may have usable nodes, and returns those that do.
    pub fn read_all(
        &mut self,
        seen: &mut IndexVec<ChassisId, Seen>,
    ) -> Result<Vec<ChassisId>, Stop> {
        let (cluster, mut hosts) = (self.cluster, Vec::with_capacity(seen.len()));
        if self.patterns.leaves.is_empty() {
            return Ok(hosts);
        }
        let is_chosen = self.patterns.demands[0].on.is_some();
        for (chassis, state) in cluster.states().iter_enumerated() {
            let allowance = self.patterns.view.allowances.get(chassis.index());
            let is_allowed = allowance.is_none_or(|allowance| allowance.nodes > 0);
            if (state.idle > 0 || state.irregular > 0 || is_chosen) && is_allowed {
                let first = self.entries.len();
                seen[chassis] = self.read(chassis)?;
                if self.entries.len() > first {
                    hosts.push(chassis);
                }
            }
        }
        Ok(hosts)
    }

    /// Adds a chassis's entries, from its tallies where those say enough.
    #[inline]
    fn read(&mut self, chassis: ChassisId) -> Result<Seen, Stop> {
        let (state, first) = (self.cluster.state(chassis), self.entries.len());
        let uniform = self.cluster.machine.chassis[chassis].uniform;
        let Some((build, group)) = uniform.filter(|_| self.is_unfiltered && state.irregular == 0)
        else {
            return self.read_nodes(chassis);
        };
        if let Some(class) = self.class(build, false, None)? {
            let count = state.idle.into();
            self.entries.push(Entry {
                class,
                group,
                count,
            });
        }
        Ok(Seen {
            entries: (first as u32, self.entries.len() as u32),
            ..Seen::default()
        })
    }

    fn read_nodes(&mut self, chassis: ChassisId) -> Result<Seen, Stop> {
        let (cluster, machine, demands) =
            (self.cluster, &self.cluster.machine, self.patterns.demands);
        let (first, first_listed, mut has_partly_held) =
            (self.entries.len(), self.listed.len(), false);
        for &id in &machine.chassis[chassis].nodes {
            let held = match &demands[0].on {
                Some(chosen) if chosen.shares.contains_key(&id) => None,
                None if cluster.is_idle(id) => None,
                None if !self.takes_only_idle && cluster.has_room(id) => Some(id),
                _ => continue,
            };
            for (job, demand) in demands.iter().enumerate() {
                self.admitted[job] = !(self.needs_links[job] && cluster.link_is_dead(id))
                    && (self.is_unfiltered || demand.admits(machine, id));
            }
            let node = &machine.nodes[id];
            let Some(class) = self.class(node.hardware, node.is_rabbit, held)? else {
                continue;
            };
            self.listed.push((id, class));
            has_partly_held |= held.is_some();
            let is_alike = |entry: &&mut Entry| (entry.class, entry.group) == (class, node.group);
            match self.entries[first..].iter_mut().find(is_alike) {
                Some(entry) => entry.count += 1,
                None => self.entries.push(Entry {
                    class,
                    group: node.group,
                    count: 1,
                }),
            }
        }
        self.admitted.fill(true);
        self.entries[first..].sort_unstable();
        Ok(Seen {
            entries: (first as u32, self.entries.len() as u32),
            listed: (first_listed as u32, self.listed.len() as u32),
            has_partly_held,
        })
    }

    /// A node's class, or `None` if it is of no use. `held` is the node, if it is partly held.
    #[inline]
    fn class(
        &mut self,
        build: HardwareId,
        is_rabbit: bool,
        held: Option<NodeId>,
    ) -> Result<Option<usize>, Stop> {
        if self.admitted.len() > 64 || (held.is_some() && !self.sees_only_processors) {
            return self.look_up(build, is_rabbit, held);
        }
        let admitted = self
            .admitted
            .iter()
            .fold(0, |bits, &admits| bits << 1 | u64::from(admits));
        let glance = (
            build,
            is_rabbit,
            admitted,
            held.and_then(|node| self.cluster.held_processors(node)),
        );
        let class = match self.last_idle {
            Some((last, class)) if last == glance => return Ok(class),
            _ if let Some(&class) = self.glanced.get(&glance) => class,
            _ => {
                let class = self.look_up(build, is_rabbit, held)?;
                *self.glanced.entry(glance).or_insert(class)
            }
        };
        if held.is_none() {
            self.last_idle = Some((glance, class));
        }
        Ok(class)
    }

    fn look_up(
        &mut self,
        build: HardwareId,
        is_rabbit: bool,
        held: Option<NodeId>,
    ) -> Result<Option<usize>, Stop> {
        let (hardware, lens) = (&self.cluster.machine.hardware[build], self.patterns.lens);
        let held = held.and_then(|node| self.cluster.held_share(node));
        let all = self.whole[build].get_or_insert_with(|| hardware.all_of(0));
        let mut room = lens.room(hardware, all, held.map(|held| &**held));
        if held.is_some() {
            lens.trim(
                &mut room,
                self.most_taken.get_or_init(|| self.patterns.most_taken()),
            );
        }
        let flags = [is_rabbit, held.is_none()]
            .into_iter()
            .chain(self.admitted.iter().copied());
        self.key.clear();
        self.key.push(build.raw().into());
        self.key.extend(flags.map(u64::from).chain(room.numbers()));
        if let Some(&class) = self.known.get(&self.key) {
            return Ok(class);
        }
        let found = self.patterns.classify(&Sample {
            hardware,
            room: &room,
            is_idle: held.is_none(),
            is_rabbit,
            admitted: &self.admitted,
        })?;
        let class = (!found.patterns.is_empty()).then(|| {
            *self.positions.entry(found).or_insert_with_key(|found| {
                self.classes.push(found.clone());
                self.classes.len() - 1
            })
        });
        self.known.insert(self.key.clone(), class);
        Ok(class)
    }
}
