//! Puts each blamed requirement in the user's terms, with what is needed and what there is.

use super::requirements::{Atom, Facet, Trial, keep_only};
use crate::survey::rabbits::stocks;
use crate::survey::{Stock, Survey};
use itertools::Itertools;
use std::cmp::Reverse;
use warren_model::demand::{AllocationSet, Demand, Strategy, describe_amount};
use warren_model::machine::{ChassisId, Holding, NodeId};
use warren_model::plan::{Cause, Requirement};
use warren_model::request::Vertex;
use warren_model::syntax::{counted, grouped, hostlist};
use warren_model::{Bytes, Cluster};

const NAMED_HOLDERS: usize = 3;

/// The request with only the blamed requirements.
struct Scene<'a> {
    trial: &'a Trial<'a>,
    blamed: &'a [Atom],
    cluster: &'a Cluster,
    demand: Demand,
}

pub(super) fn describe(trial: &Trial<'_>, blamed: &[Atom]) -> Vec<Cause> {
    let mut demand = trial.demand.clone();
    keep_only(&mut demand, blamed);
    let scene = Scene { trial, blamed, cluster: trial.state(blamed), demand };
    let cause = |atom: &Atom| match *atom {
        Atom::Health => scene.health(),
        Atom::Cap => scene.cap(),
        Atom::OneTarget => scene.one_target(),
        Atom::Set(set, facet) => scene.set(set, facet),
        Atom::Mount(mount) => scene.mount(mount),
        Atom::Filter(filter) => scene.filter(filter),
        Atom::Uniformity => scene.uniformity(),
        Atom::Shape => scene.shape(),
        Atom::Nodes => scene.nodes(),
    };
    blamed.iter().rev().map(cause).collect()
}

/// `scratch (ost)`: a set by the name that the user gave its file system.
pub(super) fn set_title(demand: &Demand, set: usize) -> String {
    match demand.owners().nth(set).filter(|_| demand.flux.is_none()) {
        Some((system, _)) => format!("{} ({})", demand.file_systems[system].title(), demand.sets[set].label),
        None => "Flux's charge for the job's storage".into(),
    }
}

fn brief(hosts: String) -> String {
    hostlist::abridged(hosts, 60)
}

fn having(number: u64, noun: &str) -> String {
    format!("{} {}", counted(number, noun), if number == 1 { "has" } else { "have" })
}

impl Scene<'_> {
    /// A chassis's nodes that a job could use and that reach its rabbit.
    fn linked_nodes(&self, chassis: ChassisId) -> u64 {
        let (cluster, whole) = (self.cluster, self.demand.nodes.iter().all(|need| need.exclusive));
        let is_free =
            |node| cluster.is_idle(node) || !(whole || cluster.is_down(node) || cluster.is_wholly_held(node));
        cluster.machine.chassis[chassis]
            .nodes
            .iter()
            .filter(|&&node| is_free(node) && !cluster.link_is_dead(node))
            .count() as u64
    }

    /// Adds who holds the most of something to a cause.
    fn held_by(
        &self,
        mut cause: Cause,
        amount: impl Fn(&Holding) -> u64,
        spell: impl Fn(u64) -> String,
    ) -> Cause {
        let holders = self
            .trial
            .cluster
            .holdings()
            .map(|holding| (&holding.name, amount(holding)))
            .filter(|(_, amount)| *amount > 0);
        let holders = holders.into_grouping_map().fold(0u64, |sum, _, amount| sum.saturating_add(amount));
        let largest = holders
            .iter()
            .k_smallest_by_key(NAMED_HOLDERS, |&(name, amount)| (Reverse(*amount), *name))
            .collect_vec();
        if !largest.is_empty() {
            let others = Some(holders.len() - largest.len())
                .filter(|&others| others > 0)
                .map(|others| format!(" and {}", counted(others as u64, "other")));
            let named =
                largest.iter().map(|(name, amount)| format!("{name} ({})", spell(**amount))).join(", ");
            cause.message = format!("{}; held by {named}{}", cause.message, others.unwrap_or_default());
            cause.holders = largest.into_iter().map(|(name, _)| name.to_string()).collect();
        }
        cause
    }

    /// How many instances of a demand's first need there is room for.
    fn room_for(&self, demand: &Demand) -> u64 {
        let mut alone = Demand {
            nodes: demand.nodes.iter().take(1).cloned().collect(),
            groups: Vec::new(),
            ..demand.clone()
        };
        alone.nodes.iter_mut().for_each(|need| (need.parent, need.count) = (None, demand.total(need)));
        let demands = [&alone];
        let Some(survey) = Survey::new(self.cluster, &demands, 1, Bytes::ZERO, self.trial.deadline)
            .filter(|survey| !survey.leaves.is_empty())
        else {
            return 0;
        };
        survey
            .rooms(0)
            .zip(self.cluster.machine.chassis.indices())
            .map(|(room, chassis)| room.map_or(0, |room| survey.holds(0, chassis, room)))
            .fold(0, u64::saturating_add)
    }

    /// The total that an `across` shares out.
    fn across(&self) -> Option<&Vertex> {
        self.trial.request.resources().iter().flat_map(Vertex::walk).find(|vertex| {
            vertex.across.as_ref().is_some_and(|parent| parent.count.fixed().is_none() || !parent.balanced)
        })
    }

    fn nodes(&self) -> Cause {
        let (demand, cluster) = (&self.demand, self.cluster);
        let on_rabbits = demand.nodes.iter().all(|need| need.on_rabbit);
        let usable =
            |&node: &NodeId| cluster.machine.nodes[node].is_rabbit == on_rabbits && !cluster.is_down(node);
        let nodes = || cluster.machine.nodes.indices().filter(usable);
        let whole = demand.nodes.iter().all(|need| need.exclusive);
        let free = nodes()
            .filter(|&node| !if whole { cluster.is_held(node) } else { cluster.is_wholly_held(node) })
            .count() as u64;
        let room = (demand.nodes.len() == 1).then(|| self.room_for(demand));
        let (needed, available, message) = match (&demand.nodes[..], self.across()) {
            (_, Some(total)) => {
                let needed = demand.least_nodes().max(1);
                (
                    needed,
                    free,
                    format!(
                        "the job's {} must come from the {} with something free",
                        counted(total.count.least(), &total.kind),
                        counted(free, "node")
                    ),
                )
            }
            ([need], _) if need.floating => {
                let (needed, noun) =
                    (demand.total(need), if need.slots.is_empty() { "piece" } else { "slot" });
                (
                    needed,
                    room.unwrap_or(0),
                    format!(
                        "the job needs {}, and there is room for {}",
                        counted(needed, noun),
                        grouped(room.unwrap_or(0))
                    ),
                )
            }
            _ => {
                let needed = if on_rabbits {
                    demand.nodes.iter().map(|need| demand.total(need)).sum()
                } else {
                    demand.least_nodes()
                };
                let all = cluster.machine.kind(if on_rabbits { "storage_node" } else { "node" }).total;
                let there = if free == all {
                    format!("the machine has {}", grouped(all))
                } else {
                    format!("{} of {} are free", grouped(free), grouped(all))
                };
                let narrowed = room.filter(|&room| room < free && room < needed);
                let rest = narrowed.map_or(String::new(), |room| {
                    format!(", of which the other causes leave {}", grouped(room))
                });
                (
                    needed,
                    narrowed.unwrap_or(free),
                    format!(
                        "the job needs {}, and {there}{rest}",
                        counted(needed, if on_rabbits { "storage_node" } else { "node" })
                    ),
                )
            }
        };
        self.held_by(
            Cause::new(Requirement::Nodes, message, needed, available),
            |holding| holding.nodes().count() as u64,
            |nodes| counted(nodes, "node"),
        )
    }

    fn shape(&self) -> Cause {
        let (cluster, machine) = (self.cluster, &self.cluster.machine);
        let states = machine
            .nodes
            .iter_enumerated()
            .filter(|(id, _)| !cluster.is_down(*id) && !cluster.is_wholly_held(*id))
            .unique_by(|(id, node)| (node.hardware, cluster.held_share(*id)));
        let frees = states.map(|(id, _)| (machine.hardware_of(id), cluster.free_share(id))).collect_vec();
        let most = |kind: &str| {
            frees.iter().map(|(hardware, free)| hardware.amount(free, 0, kind)).max().unwrap_or(0)
        };
        if let Some(total) = self.across().filter(|total| machine.kind(&total.kind).in_nodes) {
            let needed = self
                .demand
                .nodes
                .iter()
                .filter_map(|need| {
                    Some(need.inside.totals().get(&total.kind)?.saturating_mul(self.demand.total(need)))
                })
                .fold(0, u64::saturating_add);
            let message = format!(
                "the job needs {} in all, and no node has more than {} free",
                describe_amount(machine, &total.kind, needed),
                describe_amount(machine, &total.kind, most(&total.kind))
            );
            return Cause::new(Requirement::Resources, message, needed, most(&total.kind));
        }
        let insides = self
            .demand
            .nodes
            .iter()
            .map(|need| (if need.floating { "slot" } else { "node" }, &need.inside))
            .chain([("node", &self.demand.per_node)]);
        let in_nodes = insides
            .flat_map(|(noun, inside)| {
                inside.totals().into_iter().map(move |(kind, amount)| (noun, inside, kind, amount))
            })
            .map(|(noun, inside, kind, amount)| {
                let message = format!(
                    "each {noun} needs {}, and no node has more than {} free",
                    inside.describe(machine),
                    describe_amount(machine, &kind, most(&kind))
                );
                (message, amount, most(&kind), kind)
            });
        let in_groups = self.demand.pools.iter().map(|need| {
            let pools = machine.groups.iter_enumerated().flat_map(|(id, group)| {
                group
                    .pools
                    .iter()
                    .positions(|pool| pool.kind == need.kind)
                    .map(move |pool| cluster.free_pool(id, pool))
            });
            let (needed, free) = (
                need.amount.saturating_mul(self.demand.instances(need.parent)),
                pools.fold(0, u64::saturating_add),
            );
            (
                format!(
                    "the job needs {}, and the machine has {} free",
                    describe_amount(machine, &need.kind, needed),
                    describe_amount(machine, &need.kind, free)
                ),
                needed,
                free,
                need.kind.clone(),
            )
        });
        let scarcest = in_nodes
            .chain(in_groups)
            .max_by(|a, b| (u128::from(a.1) * u128::from(b.2)).cmp(&(u128::from(b.1) * u128::from(a.2))));
        match scarcest {
            Some((message, needed, available, kind)) => Cause {
                unit: machine.kind(&kind).unit.map(|_| "bytes".into()),
                ..Cause::new(Requirement::Resources, message, needed, available)
            },
            None => {
                let wanted = self.demand.nodes.iter().map(|need| need.inside.describe(machine)).join(", ");
                Cause::new(
                    Requirement::Resources,
                    format!("each node or slot needs {wanted}, which too few nodes have free"),
                    1,
                    self.room_for(&self.demand),
                )
            }
        }
    }

    fn uniformity(&self) -> Cause {
        let (demand, machine) = (&self.demand, &self.cluster.machine);
        if let Some((total, parent)) = self.across().and_then(|total| Some((total, total.across.as_ref()?))) {
            let parents = parent.count.fixed().map_or_else(
                || format!("{} ({})", counted(2, &parent.kind).trim_start_matches("2 "), parent.count),
                |count| counted(count, &parent.kind),
            );
            let message = format!(
                "{} must be split into equal whole shares across {parents}",
                counted(total.count.least(), &total.kind)
            );
            return Cause::new(
                Requirement::Uniformity,
                message,
                total.count.least(),
                parent.count.fixed().unwrap_or(machine.kind(&parent.kind).total),
            );
        }
        let Some(last) = demand.groups.last() else { return super::indivisible() };
        let family =
            (0..demand.groups.len()).filter(|&need| demand.groups[need].family == last.family).collect_vec();
        let needed = family.iter().map(|&need| demand.instances(Some(need))).fold(0, u64::saturating_add);
        let each = demand
            .nodes
            .iter()
            .filter(|need| need.parent.is_some_and(|parent| family.contains(&parent)))
            .min_by_key(|need| need.count);
        let barred = self.cluster.barred_groups(last.exclusive);
        let mut free = vec![0; machine.groups.len()];
        let usable = machine
            .nodes
            .iter_enumerated()
            .filter(|(id, _)| !self.cluster.is_down(*id) && !self.cluster.is_wholly_held(*id));
        usable.flat_map(|(_, node)| machine.lineage(node.group)).for_each(|group| free[group.index()] += 1);
        let nodes =
            each.filter(|need| !need.floating && self.blamed.contains(&Atom::Nodes)).map(|need| need.count);
        let available = machine
            .groups
            .iter_enumerated()
            .filter(|(id, group)| {
                group.kind == last.kind && !barred[*id] && free[id.index()] >= nodes.unwrap_or(0)
            })
            .count() as u64;
        let with = nodes.map_or(String::new(), |nodes| format!(" with {} each", counted(nodes, "node")));
        let state = if last.exclusive {
            "wholly free"
        } else if nodes.is_some() {
            "with that many free"
        } else {
            "in all"
        };
        Cause::new(
            Requirement::Uniformity,
            format!(
                "the job needs {}{with}, and the machine has {} {state}",
                counted(needed, &last.kind),
                grouped(available)
            ),
            needed,
            available,
        )
    }

    fn filter(&self, index: usize) -> Cause {
        let (filter, machine) = (&self.trial.demand.filters[index], &self.cluster.machine);
        let passing = machine
            .nodes
            .iter_enumerated()
            .filter(|(_, node)| filter.constraint.matches(&node.name, node.rank, &node.properties))
            .map(|(id, _)| id)
            .collect_vec();
        let free = passing.iter().filter(|&&node| self.cluster.is_idle(node)).count() as u64;
        let of_them = if free < passing.len() as u64 {
            format!(", {} of them free", grouped(free))
        } else {
            String::new()
        };
        let message = format!(
            "{} leaves {} of {}{of_them}",
            filter.title,
            grouped(passing.len() as u64),
            counted(machine.nodes.len() as u64, "node")
        );
        Cause::new(Requirement::Constraints, message, self.demand.least_nodes(), free)
    }

    fn mount(&self, index: usize) -> Cause {
        let mount = &self.trial.demand.mounts[index];
        let nodes = mount.counts.values().sum();
        let names =
            mount.counts.keys().map(|&chassis| self.cluster.machine.chassis_name(chassis)).collect_vec();
        let message = format!(
            "the persistent file system {} serves {}, on {}",
            mount.name,
            counted(nodes, "node"),
            brief(hostlist::compress(names.iter().map(|name| &**name)))
        );
        Cause::new(Requirement::Location, message, self.demand.least_nodes(), nodes)
    }

    fn health(&self) -> Cause {
        let (cluster, machine) = (self.cluster, &self.cluster.machine);
        let names = |test: &dyn Fn(NodeId) -> bool| {
            machine
                .nodes
                .iter_enumerated()
                .filter(|(id, _)| test(*id))
                .map(|(_, node)| &*node.name)
                .collect_vec()
        };
        let rabbits = machine
            .rabbits()
            .filter(|(id, _)| {
                cluster.state(*id).rabbit_down
                    && !(self.demand.sets.is_empty() && self.demand.mounts.is_empty())
            })
            .map(|(_, rabbit)| &*rabbit.name)
            .collect_vec();
        let needs_links = crate::survey::rabbits::needs_links(&self.demand);
        let (nodes, links) =
            (names(&|node| cluster.is_down(node)), names(&|node| needs_links && cluster.link_is_dead(node)));
        let (needed, available) = match nodes.len() + links.len() {
            0 => (machine.rabbit_count(), machine.rabbit_count() - rabbits.len() as u64),
            lost => (self.demand.least_nodes(), (machine.nodes.len()).saturating_sub(lost) as u64),
        };
        let lists = [("node", nodes), ("rabbit", rabbits), ("link", links)]
            .into_iter()
            .filter(|(_, names)| !names.is_empty());
        let down = lists
            .map(|(noun, names)| {
                format!("{} ({})", counted(names.len() as u64, noun), brief(hostlist::compress(names)))
            })
            .join(", ");
        Cause::new(Requirement::Health, format!("hardware is down: {down}"), needed, available)
    }

    fn allocations(&self, set: &AllocationSet) -> u64 {
        match set.strategy {
            Strategy::PerCompute => self.demand.least_nodes(),
            _ => set.fixed_count().unwrap_or_else(|| {
                set.capacity.pieces(self.cluster.machine.labelled(&[&[]]).1.max(Bytes::GIB)).max(1)
            }),
        }
    }

    fn cap(&self) -> Cause {
        let cluster = self.cluster;
        let left = cluster
            .machine
            .rabbits()
            .map(|(id, _)| cluster.allocations_left(id))
            .fold(0, u64::saturating_add);
        let needed = self.demand.sets.iter().map(|set| self.allocations(set)).fold(0, u64::saturating_add);
        let message = format!(
            "the site allows {} on a rabbit, which leaves {} in all",
            counted(cluster.site.max_allocations.unwrap_or(0), "allocation"),
            grouped(left)
        );
        Cause::new(Requirement::Policy, message, needed, left)
    }

    fn one_target(&self) -> Cause {
        let sets = self.demand.sets.iter().filter(|set| set.target.is_some()).collect_vec();
        let stocks = stocks(self.cluster, &self.demand, Bytes::ZERO);
        let smallest =
            sets.iter().map(|set| set.size(self.cluster.machine.rabbit_count())).min().unwrap_or_default();
        let (needed, available) = (
            sets.iter().map(|set| self.allocations(set)).sum(),
            stocks.iter().filter(|stock| stock.allowed != 0 && stock.free >= smallest).count() as u64,
        );
        let message = format!(
            "a job puts one OST and one MDT on a rabbit at most; it needs at least {} apart, and {} have room",
            counted(needed, "rabbit"),
            grouped(available)
        );
        Cause::new(Requirement::Count, message, needed, available)
    }

    fn set(&self, index: usize, facet: Facet) -> Cause {
        let machine = &self.cluster.machine;
        let position = (0..index)
            .filter(|&before| {
                self.blamed.iter().any(|atom| matches!(atom, Atom::Set(of, _) if *of == before))
            })
            .count();
        let (set, title) = (&self.demand.sets[position], set_title(self.trial.demand, index));
        let stocks = stocks(self.cluster, &self.demand, Bytes::ZERO);
        let allowed =
            stocks.iter_enumerated().filter(|(_, stock)| stock.allowed >> position & 1 == 1).collect_vec();
        let (rabbits, of_all) = (
            if set.strategy == Strategy::PerCompute { 1 } else { self.allocations(set) },
            counted(machine.rabbit_count(), "rabbit"),
        );
        match facet {
            Facet::Labels => {
                let labelled = machine.labelled(&[&set.labels]).0;
                Cause::new(
                    Requirement::Labels,
                    format!(
                        "{title} needs the labels {}, which leave {} of {of_all}",
                        set.labels.join(", "),
                        grouped(labelled)
                    ),
                    rabbits,
                    labelled,
                )
            }
            Facet::Keys => {
                let clashes = |keys: &[std::sync::Arc<str>]| keys.iter().any(|key| set.keys.contains(key));
                let without =
                    machine.rabbits().filter(|(id, _)| !clashes(&self.cluster.state(*id).keys)).count()
                        as u64;
                let sharing = self
                    .demand
                    .sets
                    .iter()
                    .filter(|other| clashes(&other.keys))
                    .map(|other| self.allocations(other))
                    .sum();
                let keys = set.keys.iter().map(|key| format!("{key:?}")).join(" and ");
                let message = format!(
                    "{title} holds the exclusive key {keys}, which one allocation on a rabbit may hold; {} of {of_all} are without it",
                    grouped(without)
                );
                let held = |holding: &Holding| {
                    holding
                        .allocations
                        .iter()
                        .filter(|held| clashes(&held.keys))
                        .map(|held| held.counts.len() as u64)
                        .sum()
                };
                self.held_by(
                    Cause::new(Requirement::Colocation, message, sharing, without),
                    held,
                    |rabbits| counted(rabbits, "rabbit"),
                )
            }
            Facet::Location if !crate::formulation::is_counted(set) => {
                let linked = allowed.iter().map(|(id, _)| self.linked_nodes(*id)).sum();
                let message = format!(
                    "{title} lies on each node's own rabbit, and {} a working link to one that can take it",
                    having(linked, "free node")
                );
                Cause::new(Requirement::Location, message, self.demand.least_nodes(), linked)
            }
            Facet::Location => {
                let idle = allowed
                    .iter()
                    .filter(|(_, stock)| {
                        stock.free >= set.size(set.fixed_count().unwrap_or(allowed.len() as u64))
                    })
                    .map(|(id, _)| self.linked_nodes(*id));
                let reached: u64 = idle
                    .sorted_by_key(|&idle| Reverse(idle))
                    .take(set.fixed_count().map_or(usize::MAX, |count| count as usize))
                    .sum();
                let message = format!(
                    "every node needs a link to a rabbit that holds {title}, and those rabbits reach {} at most",
                    counted(reached, "free node")
                );
                Cause::new(Requirement::Location, message, self.demand.least_nodes(), reached)
            }
            Facet::Count => {
                let roomy =
                    allowed.iter().filter(|(_, stock)| stock.free >= set.size(rabbits)).count() as u64;
                let of_size = Some(set.size(rabbits))
                    .filter(|&size| size > Bytes::ZERO)
                    .map_or(String::new(), |size| format!(" of {size}"));
                Cause::new(
                    Requirement::Count,
                    format!(
                        "{title} asks for exactly {}{of_size}, and {} of {of_all} can take one",
                        counted(rabbits, "allocation"),
                        grouped(roomy)
                    ),
                    rabbits,
                    roomy,
                )
            }
            Facet::Capacity => {
                let usable = |chassis: &ChassisId| stocks[*chassis].allowed >> position & 1 == 1;
                let held = |holding: &Holding| {
                    holding
                        .allocations
                        .iter()
                        .map(|held| {
                            held.size
                                * held
                                    .counts
                                    .iter()
                                    .filter(|(chassis, _)| usable(chassis))
                                    .map(|(_, count)| count)
                                    .sum()
                        })
                        .sum::<Bytes>()
                        .0
                };
                self.held_by(self.capacity(set, &title, &allowed), held, |bytes| Bytes(bytes).to_string())
            }
        }
    }

    fn capacity(&self, set: &AllocationSet, title: &str, allowed: &[(ChassisId, &Stock)]) -> Cause {
        let frees =
            allowed.iter().map(|(_, stock)| stock.free).sorted_by_key(|&free| Reverse(free)).collect_vec();
        let (most, size) = (frees.first().copied().unwrap_or_default(), set.size(1));
        let cause =
            |message, needed, available| Cause::in_bytes(Requirement::Capacity, message, needed, available);
        let beside = if self.demand.sets.len() > 1 { ", before the job's other storage" } else { "" };
        if self.cluster.machine.rabbit_count() == 0 {
            return cause(format!("{title} needs {size}, and the machine has no rabbit"), size, Bytes::ZERO);
        }
        if let Strategy::Across { count, .. } = set.strategy {
            let equal_shares = (1..)
                .zip(&frees)
                .filter(|(parts, _)| count.is_none_or(|count| *parts == count.min(frees.len() as u64)))
                .map(|(parts, &free)| (free * parts, parts));
            let (held, parts) = equal_shares.max().unwrap_or_default();
            return cause(
                format!(
                    "{title} needs {size} in equal allocations, and the most that the rabbits hold that way is {held}, on {}{beside}",
                    counted(parts, "rabbit")
                ),
                size,
                held,
            );
        }
        let is_in_chassis = |need: &&warren_model::demand::NodeNeed| {
            need.parent
                .is_some_and(|parent| self.cluster.machine.kind(&self.demand.groups[parent].kind).is_chassis)
                && !need.floating
        };
        let together =
            self.demand.nodes.iter().filter(is_in_chassis).map(|need| need.count).max().unwrap_or(1);
        if set.strategy != Strategy::PerCompute || size > most {
            return cause(
                format!(
                    "{title} needs {} on one rabbit, and the most that one has free is {}{beside}",
                    size.in_gib(),
                    most.in_gib()
                ),
                size,
                most,
            );
        }
        if together > 1 {
            let needed = size * together;
            let roomy = frees.iter().filter(|&&free| free >= needed).count() as u64;
            let there = if roomy == 0 {
                format!("the most that one has free is {}", most.in_gib())
            } else {
                format!("only {} that free", having(roomy, "rabbit"))
            };
            return cause(
                format!(
                    "{title} needs {} per node, so {} per rabbit for {together} nodes, and {there}{beside}",
                    size.in_gib(),
                    needed.in_gib()
                ),
                needed,
                most,
            );
        }
        let (nodes, served) = (
            self.demand.least_nodes(),
            allowed
                .iter()
                .map(|(id, stock)| stock.free.holds(stock.node_bytes).min(self.linked_nodes(*id)))
                .sum(),
        );
        cause(
            format!(
                "{title} needs {} on each node's own rabbit, and the rabbits have that for {}",
                size.in_gib(),
                counted(served, "free node")
            ),
            size * nodes,
            size * served,
        )
    }
}
