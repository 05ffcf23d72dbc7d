//! Sorts a machine's nodes into classes, working out each distinct state once.

use super::inside::Room;
use super::patterns::{NodeClass, Patterns, Sample};
use super::{Entry, Seen};
use crate::rabbit::needs_links;
use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use warren_model::Cluster;
use warren_model::machine::{ChassisId, HardwareId, NodeId, Share};
use warren_model::plan::Stop;

/// All that a request can see of a node.
type NodeKey = (HardwareId, bool, Option<Room>, Vec<bool>);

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
    known: FxHashMap<NodeKey, Option<usize>>,
    last_idle: Option<(HardwareId, bool, Vec<bool>, Option<usize>)>,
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
            last_idle: None,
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
            if state.idle > 0 || state.irregular > 0 || is_chosen {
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
                None if !self.takes_only_idle && cluster.has_room(id) => cluster.held_share(id),
                _ => continue,
            };
            for (job, demand) in demands.iter().enumerate() {
                self.admitted[job] = !(self.needs_links[job] && cluster.link_is_dead(id))
                    && demand.admits(machine, id);
            }
            let node = &machine.nodes[id];
            let Some(class) =
                self.class(node.hardware, node.is_rabbit, held.map(|held| &**held))?
            else {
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

    /// A node's class, or `None` if it is of no use.
    #[inline]
    fn class(
        &mut self,
        build: HardwareId,
        is_rabbit: bool,
        held: Option<&Share>,
    ) -> Result<Option<usize>, Stop> {
        if let (None, Some((last, rabbit, admitted, class))) = (held, &self.last_idle)
            && (*last, *rabbit) == (build, is_rabbit)
            && admitted.iter().eq(&self.admitted)
        {
            return Ok(*class);
        }
        let class = self.look_up(build, is_rabbit, held)?;
        if held.is_none() {
            self.last_idle = Some((build, is_rabbit, self.admitted.clone(), class));
        }
        Ok(class)
    }

    fn look_up(
        &mut self,
        build: HardwareId,
        is_rabbit: bool,
        held: Option<&Share>,
    ) -> Result<Option<usize>, Stop> {
        let (hardware, lens) = (&self.cluster.machine.hardware[build], self.patterns.lens);
        let all = self.whole[build].get_or_insert_with(|| hardware.all_of(0));
        let room = held.map(|held| lens.room(hardware, all, Some(held)));
        let key = (build, is_rabbit, room, self.admitted.clone());
        if let Some(&class) = self.known.get(&key) {
            return Ok(class);
        }
        let found = self.patterns.classify(&Sample {
            hardware,
            room: &lens.room(hardware, all, held),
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
        self.known.insert(key, class);
        Ok(class)
    }
}
