//! Chassis one by one, with capacity rows: for several jobs, and wherever pooling is not exact.

use super::patterns::{PatternColumns, nodes_in};
use super::pooled::host_cost;
use super::{Formulation, Goals};
use crate::classes::patterns::Pattern;
use crate::program::{Terms, Var, scaled, signed};
use crate::rabbit::Reason;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use warren_model::demand::{Access, Strategy};
use warren_model::machine::{ChassisId, GroupId};

/// The columns of one chassis.
pub struct Cell {
    pub chassis: ChassisId,
    /// For each of its entries, a column for each pattern.
    pub patterns: Vec<Vec<PatternColumns>>,
    /// By job and set: its allocations here.
    pub allocations: Vec<Vec<Terms>>,
}

impl Formulation<'_> {
    pub(super) fn add_unpooled(&mut self) -> Vec<Cell> {
        let chassis = &self.survey.cluster.machine.chassis;
        let spare = self.spare_chassis();
        self.add_jobs(&spare.iter().filter_map(|&id| chassis[id].group).collect());
        chassis
            .indices()
            .filter(|id| !spare.contains(id))
            .map(|id| self.add_cell(id))
            .collect()
    }

    /// The most chassis that one job has nodes, groups or allocations in.
    fn touched(&self) -> u64 {
        let (task, machine) = (&self.tasks[0], &self.survey.cluster.machine);
        let demand = task.demand;
        let is_chassis = |need: usize| machine.kind(&demand.groups[need].kind).is_chassis;
        let loose = demand
            .nodes
            .iter()
            .filter(|need| !demand.lineage(need.parent).any(is_chassis));
        let groups = (0..demand.groups.len()).map(|need| demand.instances(Some(need)));
        let each = loose
            .map(|need| demand.most(need))
            .chain(groups)
            .fold(0, u64::saturating_add);
        each.saturating_mul(self.survey.copies)
            .saturating_add(task.allocations())
    }

    /// Among chassis that differ in free bytes alone, one job needs no more than the roomiest that it can touch.
    fn spare_chassis(&self) -> FxHashSet<ChassisId> {
        let (survey, machine) = (self.survey, &self.survey.cluster.machine);
        if !self.settings.pooling || !self.tasks[0].demand.pools.is_empty() {
            return FxHashSet::default();
        }
        let mut alike: FxHashMap<_, Vec<ChassisId>> = FxHashMap::default();
        for (chassis, stock) in survey.stocks[0].iter_enumerated() {
            let own = machine.chassis[chassis].group;
            let around = own
                .and_then(|own| machine.groups[own].parent)
                .and_then(|parent| self.scope(parent));
            let inner = |scope| if scope == own { None } else { scope };
            let nodes = self
                .scoped(chassis)
                .into_iter()
                .map(|((scope, class), count)| (inner(scope), class, count));
            let rabbit = stock.beside(stock.free, 0);
            let likeness = (
                around,
                nodes.collect_vec(),
                self.eligible(chassis).collect_vec(),
                rabbit,
            );
            alike.entry(likeness).or_default().push(chassis);
        }
        let touched = self.touched().try_into().unwrap_or(usize::MAX);
        let by_room = |members: Vec<ChassisId>| {
            members
                .into_iter()
                .sorted_by_key(|&chassis| Reverse(survey.stocks[0][chassis].free))
        };
        alike
            .into_values()
            .flat_map(|members| by_room(members).skip(touched))
            .collect()
    }

    fn add_cell(&mut self, chassis: ChassisId) -> Cell {
        let (survey, name) = (self.survey, self.rabbit_name(chassis));
        let mut cell = Cell {
            chassis,
            patterns: Vec::new(),
            allocations: Vec::new(),
        };
        for entry in survey.entries(chassis) {
            let columns = self.add_patterns(
                self.scope(entry.group),
                entry.class,
                entry.count,
                &format!("_on_{name}"),
            );
            self.program
                .at_most(nodes_in(&columns), signed(entry.count), || {
                    format!("members_of_{name}")
                });
            cell.patterns.push(columns);
        }
        for job in 0..self.tasks.len() {
            let allocations = self.add_allocations(job, &cell, &name);
            cell.allocations.push(allocations);
        }
        self.capacity(&cell, &name);
        self.colocation(&cell, &name);
        if self.tasks.len() > 1 {
            self.rabbit_exclusivity(&cell, &name);
        }
        cell
    }

    /// A job's nodes in a chassis, by what each pays its rabbit; with `rabbits`, storage nodes count too.
    fn nodes_of(&self, job: usize, cell: &Cell, rabbits: bool) -> Terms {
        let survey = self.survey;
        let classes = survey
            .entries(cell.chassis)
            .iter()
            .map(|entry| &survey.classes[entry.class])
            .zip(&cell.patterns);
        let columns = classes
            .filter(|(class, _)| rabbits || !class.is_rabbit)
            .flat_map(|(class, columns)| class.patterns.iter().zip(columns));
        let paid = |pattern: &Pattern| {
            let own = survey
                .leaves
                .iter()
                .zip(&pattern.instances)
                .filter(|(leaf, _)| leaf.job == job);
            let paid = own.map(|(leaf, &instances)| {
                if leaf.need.floating {
                    instances.min(1)
                } else {
                    instances
                }
            });
            paid.fold(pattern.spare.is_some().into(), u64::max)
        };
        columns
            .map(|(pattern, columns)| (columns.nodes, signed(paid(pattern))))
            .filter(|(_, paid)| *paid > 0)
            .collect()
    }

    /// The groups of a job that stand for this chassis, for the needs that pass a test.
    fn standing_for(&self, job: usize, chassis: ChassisId, test: impl Fn(usize) -> bool) -> Terms {
        let group = self.survey.cluster.machine.chassis[chassis].group;
        let columns = self.supplies[job]
            .groups
            .iter()
            .enumerate()
            .filter(|(need, _)| test(*need));
        let own = |columns: &Vec<(GroupId, Var)>| {
            let at = columns
                .binary_search_by_key(&group?, |(group, _)| *group)
                .ok()?;
            Some((columns[at].1, 1))
        };
        columns.filter_map(|(_, columns)| own(columns)).collect()
    }

    /// `h[j, m]`, whether a job has nodes in a chassis: `nodes <= members * h`.
    fn add_host(&mut self, job: usize, cell: &Cell, name: &str) -> Terms {
        let (survey, demand) = (self.survey, self.tasks[job].demand);
        let (nodes, stock) = (
            self.nodes_of(job, cell, true),
            &survey.stocks[job][cell.chassis],
        );
        let follows_hosts = demand
            .sets
            .iter()
            .any(|set| set.is_local() && set.strategy != Strategy::PerCompute);
        let most = stock.most_nodes.map_or(0, signed);
        self.program.at_most(
            self.nodes_of(job, cell, stock.most_nodes.is_none()),
            most,
            || format!("nodes_allowed_on_{name}"),
        );
        if nodes.is_empty() || (self.settings.goals == Goals::Nothing && !follows_hosts) {
            return Terms::new();
        }
        let cost = host_cost(survey.looseness(cell.chassis));
        let host = vec![(
            self.program.var(1, cost, || format!("has_nodes_on_{name}")),
            1,
        )];
        let members: u64 = survey
            .entries(cell.chassis)
            .iter()
            .map(|entry| entry.count)
            .sum();
        let most = members
            .min(self.tasks[job].most_instances(1))
            .saturating_mul(survey.copies);
        self.program
            .bound_by(&nodes, most, &host, || format!("hosting_on_{name}"));
        for need in (0..demand.groups.len()).filter(|&need| demand.has_nodes(need)) {
            let named = self.standing_for(job, cell.chassis, |other| other == need);
            self.program.bound_by(&named, survey.copies, &host, || {
                format!("named_{name}_hosts")
            });
        }
        let scope = survey
            .entries(cell.chassis)
            .first()
            .and_then(|entry| self.scope(entry.group));
        self.supplies[job]
            .hosts
            .entry(scope)
            .or_default()
            .extend(&host);
        host
    }

    /// `a[s, m]`, the allocations of each set on one rabbit.
    fn add_allocations(&mut self, job: usize, cell: &Cell, name: &str) -> Vec<Terms> {
        let (task, stock) = (&self.tasks[job], &self.survey.stocks[job][cell.chassis]);
        let host = self.add_host(job, cell, name);
        let mut allocations = Vec::new();
        for (index, (set, allot)) in task.demand.sets.iter().zip(&task.allots).enumerate() {
            let label = || format!("{}{index}_on_{name}", set.label);
            let size = if set.strategy == Strategy::PerCompute {
                stock.node_bytes
            } else {
                allot.size
            };
            let most = stock.holds(index, size);
            let here = match set.strategy {
                Strategy::PerCompute => self.nodes_of(job, cell, false),
                Strategy::PerServer => host.clone(),
                Strategy::PerChassis { family } => self.standing_for(job, cell.chassis, |need| {
                    task.demand.groups[need].family == family
                }),
                _ if most == 0 || allot.count == 0 => Terms::new(),
                _ => {
                    let tie = 1 + i64::from(self.survey.cluster.state(cell.chassis).idle);
                    vec![(
                        self.program
                            .var(most.min(allot.limit).min(allot.count), tie, label),
                        1,
                    )]
                }
            };
            self.program.at_most(here.clone(), signed(most), || {
                format!("allowed_{}", label())
            });
            if allot.count > 0
                || set.access == Access::PreferLocal
                    && matches!(set.strategy, Strategy::PerChassis { .. })
            {
                self.location(job, index, &here, &host, label);
            }
            self.supplies[job].allocations[index].extend(&here);
            allocations.push(here);
        }
        allocations
    }

    /// Mandatory physical location is `a[s, m] >= h[m]`. Best-effort location counts what lies where `h[m] = 1`.
    fn location(
        &mut self,
        job: usize,
        set: usize,
        here: &Terms,
        host: &Terms,
        label: impl Fn() -> String,
    ) {
        let (access, limit) = (
            self.tasks[job].demand.sets[set].access,
            self.tasks[job].allots[set].limit,
        );
        if self.tasks[job].allots[set].physical {
            self.program
                .bound_by(host, 1, here, || format!("physical_{}", label()));
        } else if access == Access::PreferLocal
            && self.settings.goals == Goals::Best
            && !here.is_empty()
            && !host.is_empty()
        {
            let local = [(
                self.program.var(limit, 0, || format!("local_{}", label())),
                1,
            )];
            self.program
                .bound_by(&local, 1, here, || format!("held_{}", label()));
            self.program
                .bound_by(&local, limit, host, || format!("beside_nodes_{}", label()));
            self.supplies[job].local[set].extend(local);
        }
    }

    /// Capacity: `sum of size(s) * a[s, m] <= free(m)`, and `sum of a[s, m] <=` what the site's cap leaves.
    fn capacity(&mut self, cell: &Cell, name: &str) {
        let (mut bytes, mut count, mut last) = (Terms::new(), Terms::new(), None);
        for (job, (task, allocations)) in self
            .tasks
            .iter()
            .zip(&cell.allocations)
            .enumerate()
            .filter(|(_, (task, _))| !task.allots.is_empty())
        {
            let stock = last.insert(self.survey.stocks[job][cell.chassis]);
            bytes.extend(scaled(
                &self.nodes_of(job, cell, false),
                signed(stock.node_bytes.0),
            ));
            for ((set, allot), here) in task.demand.sets.iter().zip(&task.allots).zip(allocations) {
                if set.strategy != Strategy::PerCompute {
                    bytes.extend(scaled(here, signed(allot.size.0)));
                }
                count.extend(here);
            }
        }
        if let Some(stock) = last {
            bytes.retain(|(_, size)| *size > 0);
            self.program
                .fit_in(bytes, stock.free.0, || format!("capacity_of_{name}"));
            self.program.at_most(count, signed(stock.slots), || {
                format!("allocations_on_{name}")
            });
        }
    }

    /// Colocation: `sum of a[s, m] <= 1` over the sets of all jobs with one key, and over a job's OSTs or MDTs.
    fn colocation(&mut self, cell: &Cell, name: &str) {
        let mut keys: BTreeMap<&str, Terms> = BTreeMap::new();
        for (task, allocations) in self.tasks.iter().zip(&cell.allocations) {
            for rule in &task.exclusions {
                let held = rule.sets.iter().flat_map(|&set| &allocations[set]).copied();
                match &rule.reason {
                    Reason::Key(key) => keys.entry(key).or_default().extend(held),
                    Reason::OneTarget => {
                        self.program.at_most(held.collect(), signed(rule.most), || {
                            format!("one_target_on_{name}")
                        })
                    }
                }
            }
        }
        keys.into_iter().for_each(|(key, terms)| {
            self.program
                .at_most(terms, 1, || format!("key_{key}_on_{name}"))
        });
    }

    /// A job's exclusive group keeps other jobs off its rabbits.
    fn rabbit_exclusivity(&mut self, cell: &Cell, name: &str) {
        let machine = &self.survey.cluster.machine;
        let Some(own) = machine.chassis[cell.chassis].group else {
            return;
        };
        for (owner, task) in self.tasks.iter().enumerate() {
            let exclusive = task
                .demand
                .groups
                .iter()
                .zip(&self.supplies[owner].groups)
                .filter(|(need, _)| need.exclusive)
                .flat_map(|(_, columns)| columns);
            for &(_, fence) in exclusive.filter(|(group, _)| machine.contains(*group, own)) {
                let others = (0..self.tasks.len())
                    .filter(|&job| job != owner)
                    .flat_map(|job| cell.allocations[job].iter().zip(&self.tasks[job].allots));
                for (here, allot) in others.filter(|(_, allot)| allot.count > 0) {
                    self.program.at_most(
                        [&here[..], &[(fence, signed(allot.limit))]].concat(),
                        signed(allot.limit),
                        || format!("exclusive_{name}"),
                    );
                }
            }
        }
    }
}
