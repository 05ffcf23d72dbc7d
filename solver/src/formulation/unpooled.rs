//! Chassis one by one, with capacity rows: for several jobs, and wherever pooling is not exact.

use super::pooled::host_cost;
use super::{Formulation, Goals};
use crate::program::{Terms, Var, scaled, signed};
use crate::rabbit::{Reason, is_counted};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use warren_model::demand::{Access, Strategy};
use warren_model::machine::ChassisId;

/// The columns of one chassis.
pub struct Cell {
    pub chassis: ChassisId,
    /// For each of its entries, a column for each pattern.
    pub patterns: Vec<Vec<Var>>,
    /// By job and set: its allocations here.
    pub allocations: Vec<Vec<Terms>>,
}

impl Formulation<'_> {
    pub(super) fn add_unpooled(&mut self) -> Vec<Cell> {
        let chassis = self.chassis_that_matter();
        chassis
            .into_iter()
            .map(|chassis| self.add_cell(chassis))
            .collect()
    }

    /// One job touches only so many chassis. Among those that differ in free bytes alone, the fullest can go.
    fn chassis_that_matter(&self) -> Vec<ChassisId> {
        let (survey, machine) = (self.survey, &self.survey.cluster.machine);
        let ([task], true) = (
            self.tasks,
            self.settings.pooling && self.tasks[0].demand.pools.is_empty(),
        ) else {
            return machine.chassis.indices().collect();
        };
        let demand = task.demand;
        let named = (0..demand.groups.len())
            .filter(|&need| machine.kind(&demand.groups[need].kind).is_chassis)
            .collect_vec();
        let loose = demand
            .nodes
            .iter()
            .filter(|need| {
                demand
                    .lineage(need.parent)
                    .all(|above| !named.contains(&above))
            })
            .map(|need| demand.total(need));
        let touched = named
            .iter()
            .map(|&need| demand.instances(Some(need)))
            .chain(loose)
            .map(|count| count.saturating_mul(survey.copies));
        let touched = touched
            .chain(task.allots.iter().map(|allot| allot.count))
            .fold(0, u64::saturating_add);
        let mut alike: FxHashMap<_, Vec<ChassisId>> = FxHashMap::default();
        for (chassis, stock) in survey.stocks[0].iter_enumerated() {
            let own = machine.chassis[chassis].group;
            let around = own
                .and_then(|own| machine.groups[own].parent)
                .and_then(|parent| self.scope(parent));
            let nodes = self
                .scoped(chassis)
                .into_iter()
                .map(|((scope, class), count)| (scope.filter(|_| scope != own), class, count))
                .collect_vec();
            let candidacy = task
                .outlook
                .candidates
                .iter()
                .map(|groups| own.is_some_and(|own| groups.binary_search(&own).is_ok()))
                .collect_vec();
            alike
                .entry((
                    around,
                    nodes,
                    candidacy,
                    stock.allowed,
                    stock.slots,
                    stock.node_bytes,
                    stock.most_nodes,
                ))
                .or_default()
                .push(chassis);
        }
        let roomiest = |members: Vec<ChassisId>| {
            members
                .into_iter()
                .sorted_by_key(|&chassis| Reverse(survey.stocks[0][chassis].free))
                .take(touched.try_into().unwrap_or(usize::MAX))
        };
        alike.into_values().flat_map(roomiest).sorted().collect()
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
            self.program.at_most(
                columns.iter().map(|&column| (column, 1)).collect(),
                signed(entry.count),
                || format!("members_of_{name}"),
            );
            cell.patterns.push(columns);
        }
        for job in 0..self.tasks.len() {
            let allocations = self.add_allocations(job, &cell, &name);
            cell.allocations.push(allocations);
        }
        self.capacity(&cell, &name);
        self.colocation(&cell, &name);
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
        let paid = |pattern: &[u64]| {
            let own = survey
                .leaves
                .iter()
                .zip(pattern)
                .filter(|(leaf, _)| leaf.job == job);
            own.map(|(leaf, &instances)| {
                if leaf.need.floating {
                    instances.min(1)
                } else {
                    instances
                }
            })
            .max()
            .unwrap_or(0)
        };
        columns
            .map(|(pattern, &column)| (column, signed(paid(pattern))))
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
        columns
            .filter_map(|(_, columns)| {
                Some((
                    columns[columns
                        .binary_search_by_key(&group?, |(group, _)| *group)
                        .ok()?]
                    .1,
                    1,
                ))
            })
            .collect()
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
        let host = vec![(
            self.program
                .var(1, host_cost(survey.looseness(cell.chassis)), || {
                    format!("has_nodes_on_{name}")
                }),
            1,
        )];
        let members: u64 = survey
            .entries(cell.chassis)
            .iter()
            .map(|entry| entry.count)
            .sum();
        let needed = demand
            .nodes
            .iter()
            .map(|need| demand.total(need))
            .fold(0, u64::saturating_add);
        self.program.bound_by(
            &nodes,
            members.min(needed).saturating_mul(survey.copies),
            &host,
            || format!("hosting_on_{name}"),
        );
        for need in (0..demand.groups.len()).filter(|&need| {
            demand
                .nodes
                .iter()
                .any(|leaf| demand.lineage(leaf.parent).any(|above| above == need))
        }) {
            self.program.bound_by(
                &self.standing_for(job, cell.chassis, |other| other == need),
                survey.copies,
                &host,
                || format!("named_{name}_hosts"),
            );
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

    /// `a[s, m]`, the allocations of each set on one rabbit. Mandatory physical location is `a[s, m] >= h[m]`.
    fn add_allocations(&mut self, job: usize, cell: &Cell, name: &str) -> Vec<Terms> {
        let (task, stock) = (&self.tasks[job], &self.survey.stocks[job][cell.chassis]);
        let host = self.add_host(job, cell, name);
        let mut allocations = Vec::new();
        for (index, (set, allot)) in task.demand.sets.iter().zip(&task.allots).enumerate() {
            let most = if stock.allowed >> index & 1 == 1 {
                stock.free.holds(allot.size)
            } else {
                0
            };
            let label = || format!("{}{index}_on_{name}", set.label);
            let here = match set.strategy {
                Strategy::PerCompute => self.nodes_of(job, cell, false),
                Strategy::PerServer => host.clone(),
                Strategy::PerChassis { family } => self.standing_for(job, cell.chassis, |need| {
                    task.demand.groups[need].family == family
                }),
                _ if most == 0 || allot.count == 0 => Terms::new(),
                _ => vec![(
                    self.program.var(
                        most.min(allot.limit).min(allot.count),
                        1 + i64::from(self.survey.cluster.state(cell.chassis).idle),
                        label,
                    ),
                    1,
                )],
            };
            if !is_counted(set) {
                let most = if set.strategy == Strategy::PerCompute && most > 0 {
                    stock.free.holds(stock.node_bytes)
                } else {
                    most
                };
                self.program.at_most(here.clone(), signed(most), || {
                    format!("allowed_{}", label())
                });
            } else if allot.physical && allot.count > 0 {
                self.program
                    .bound_by(&host, 1, &here, || format!("physical_{}", label()));
            } else if set.access == Access::PreferLocal
                && self.settings.goals == Goals::Best
                && !here.is_empty()
                && !host.is_empty()
            {
                let local = vec![(
                    self.program
                        .var(allot.limit, 0, || format!("local_{}", label())),
                    1,
                )];
                self.program
                    .bound_by(&local, 1, &here, || format!("held_{}", label()));
                self.program.bound_by(&local, allot.limit, &host, || {
                    format!("beside_nodes_{}", label())
                });
                self.supplies[job].local[index].extend(local);
            }
            self.supplies[job].allocations[index].extend(&here);
            allocations.push(here);
        }
        allocations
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
            // Sizes past the free bytes are already barred, and would only strain the numerics.
            let size = |size: warren_model::Bytes| signed(size.0.min(stock.free.0 + 1));
            bytes.extend(
                scaled(&self.nodes_of(job, cell, false), size(stock.node_bytes))
                    .filter(|(_, size)| *size > 0),
            );
            for ((set, allot), here) in task.demand.sets.iter().zip(&task.allots).zip(allocations) {
                bytes.extend(
                    scaled(here, size(allot.size)).filter(|_| set.strategy != Strategy::PerCompute),
                );
                count.extend(here);
            }
        }
        if let Some(stock) = last {
            self.program
                .fit_in(bytes, stock.free, || format!("capacity_of_{name}"));
            self.program.at_most(count, signed(stock.slots), || {
                format!("allocations_on_{name}")
            });
        }
    }

    /// Colocation: `sum of a[s, m] <= 1` over the sets of all jobs with one key, and over a job's OSTs or MDTs.
    ///
    /// A job's exclusive group also keeps other jobs off its rabbits.
    fn colocation(&mut self, cell: &Cell, name: &str) {
        let machine = &self.survey.cluster.machine;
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
        let Some(own) = machine.chassis[cell.chassis]
            .group
            .filter(|_| self.tasks.len() > 1)
        else {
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
