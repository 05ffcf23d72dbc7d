//! The rows of the resource tree: groups, pools, and the one rule that holds at every level.

use super::{Formulation, Item, Scope, Supply};
use crate::program::{Terms, scaled, signed};
use itertools::Itertools;
use std::collections::BTreeMap;
use warren_model::demand::Demand;
use warren_model::machine::GroupId;

/// An item's parent, and its count for each instance of that parent.
pub(super) fn parent_and_count(demand: &Demand, item: Item) -> (Option<usize>, u64) {
    match item {
        Item::Leaf(need) => (demand.nodes[need].parent, demand.nodes[need].count),
        Item::Group(need) => (demand.groups[need].parent, demand.groups[need].count),
        Item::Pool(need) => (demand.pools[need].parent, demand.pools[need].amount),
    }
}

pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Formulation<'_> {
    /// Adds each job's columns for groups and pools. With `in_patterns`, chassis needs get none.
    pub(super) fn add_jobs(&mut self, in_patterns: bool) {
        let (survey, machine) = (self.survey, &self.survey.cluster.machine);
        let has_columns = |kind: &str| !(in_patterns && machine.kind(kind).is_chassis);
        let named = self
            .tasks
            .iter()
            .flat_map(|task| &task.demand.groups)
            .map(|need| &need.kind)
            .filter(|kind| has_columns(kind))
            .collect_vec();
        for (id, group) in machine
            .groups
            .iter_enumerated()
            .take_while(|_| !named.is_empty())
        {
            let scope = if named.contains(&&group.kind) {
                Some(id)
            } else {
                group.parent.and_then(|parent| self.scopes[parent])
            };
            self.scopes.push(scope);
        }
        for (job, task) in self.tasks.iter().enumerate() {
            let sets = vec![Terms::new(); task.demand.sets.len()];
            let mut supply = Supply {
                allocations: sets.clone(),
                local: sets,
                ..Supply::default()
            };
            supply.runs = self
                .settings
                .optional
                .then(|| self.program.var(1, 0, || format!("runs_job{job}")));
            for (index, (need, candidates)) in task
                .demand
                .groups
                .iter()
                .zip(&task.outlook.candidates)
                .enumerate()
            {
                let mut columns = Vec::new();
                for &group in candidates.iter().filter(|_| has_columns(&need.kind)) {
                    let most = if need.exclusive { 1 } else { survey.copies };
                    let column = self.program.var(most, 0, || {
                        format!(
                            "take_{}_for_{}{index}",
                            machine.groups[group].name, need.kind
                        )
                    });
                    let around = machine.groups[group]
                        .parent
                        .and_then(|parent| self.scope(parent));
                    supply
                        .instances
                        .entry((Item::Group(index), around))
                        .or_default()
                        .push((column, 1));
                    columns.push((group, column));
                }
                supply.groups.push(columns);
            }
            for (index, need) in task.demand.pools.iter().enumerate() {
                let amounts = self
                    .tasks
                    .iter()
                    .flat_map(|task| &task.demand.pools)
                    .filter(|other| other.kind == need.kind)
                    .map(|other| other.amount);
                let unit = survey
                    .pools(&need.kind)
                    .map(|(.., free)| free)
                    .chain(amounts)
                    .fold(0, gcd);
                let mut columns = Vec::new();
                for (group, pool, free) in survey.pools(&need.kind) {
                    let column = self.program.var(free / unit, 0, || {
                        format!("{}{index}_from_{}", need.kind, machine.groups[group].name)
                    });
                    supply
                        .instances
                        .entry((Item::Pool(index), self.scope(group)))
                        .or_default()
                        .push((column, 1));
                    columns.push((group, pool, column, unit));
                }
                supply.pools.push(columns);
            }
            self.supplies.push(supply);
        }
    }

    /// Sums what lies in each scope into every group with columns around it.
    fn beneath<'t>(
        &self,
        sums: impl Iterator<Item = (Scope, &'t Terms)>,
    ) -> BTreeMap<GroupId, Terms> {
        let machine = &self.survey.cluster.machine;
        let mut beneath: BTreeMap<GroupId, Terms> = BTreeMap::new();
        for (scope, terms) in sums {
            for group in scope
                .into_iter()
                .flat_map(|scope| machine.lineage(scope))
                .filter(|&group| self.scope(group) == Some(group))
            {
                beneath.entry(group).or_default().extend(terms);
            }
        }
        beneath
    }

    /// Uniformity: for a need u, its child w and a group m that stands for u,
    /// `instances of w beneath m >= count(w) * x[u, m]`.
    ///
    /// The job itself is the one instance of the root. Skipped levels vanish into the sum, and
    /// decoding trims any surplus.
    pub(super) fn uniformity(&mut self, job: usize) {
        let (task, machine) = (&self.tasks[job], &self.survey.cluster.machine);
        let demand = task.demand;
        let items = (0..demand.nodes.len())
            .map(Item::Leaf)
            .chain((0..demand.groups.len()).map(Item::Group))
            .chain((0..demand.pools.len()).map(Item::Pool));
        for item in items {
            let supply = &self.supplies[job];
            let (parent, mut count) = parent_and_count(demand, item);
            if let Item::Pool(need) = item {
                count /= supply.pools[need].first().map_or(1, |(.., unit)| *unit);
            }
            let supplied = || {
                supply
                    .instances
                    .iter()
                    .filter(move |((of, _), _)| *of == item)
                    .map(|((_, scope), terms)| (*scope, terms))
            };
            let Some(parent) = parent else {
                let all = supplied().flat_map(|(_, terms)| terms).copied().collect();
                self.require(job, &all, count.saturating_mul(self.survey.copies), || {
                    format!("count_of_{item:?}")
                });
                continue;
            };
            let columns = supply.groups[parent]
                .iter()
                .map(|&(group, column)| (Some(group), vec![(column, 1)]))
                .collect_vec();
            // Where groups of one type nest, the outer one must also cover the inner ones.
            let asked = self.beneath(columns.iter().map(|(scope, terms)| (*scope, terms)));
            let (have, hosts) = (
                self.beneath(supplied()),
                self.beneath(supply.hosts.iter().map(|(scope, terms)| (*scope, terms))),
            );
            for group in columns.into_iter().filter_map(|(scope, _)| scope) {
                let name = &machine.groups[group].name;
                let needed = scaled(&asked[&group], signed(count)).collect_vec();
                self.program.bound_by(
                    &needed,
                    1,
                    have.get(&group).unwrap_or(&Terms::new()),
                    || format!("uniform_{item:?}_in_{name}"),
                );
                // It only tightens the relaxation.
                if let (Item::Leaf(_), Some(&least), Some(hosts)) =
                    (item, task.outlook.chassis_in.get(&group), hosts.get(&group))
                {
                    self.program.bound_by(
                        &scaled(&asked[&group], signed(least)).collect_vec(),
                        1,
                        hosts,
                        || format!("fewest_chassis_in_{name}"),
                    );
                }
            }
        }
    }

    /// Distinctness: `sum of x[u, m] over the needs u of one vertex <= 1`.
    pub(super) fn distinctness(&mut self, job: usize) {
        let needs = self.tasks[job]
            .demand
            .groups
            .iter()
            .zip(&self.supplies[job].groups);
        let columns = needs.flat_map(|(need, columns)| {
            columns
                .iter()
                .map(|&(group, column)| ((need.family, group), (column, 1)))
        });
        for ((_, group), terms) in columns
            .into_group_map()
            .into_iter()
            .sorted_by_key(|(key, _)| *key)
        {
            self.program.at_most(terms, signed(self.survey.copies), || {
                format!(
                    "distinct_{}",
                    self.survey.cluster.machine.groups[group].name
                )
            });
        }
    }

    /// Exclusivity: where `x[u, m] = 1` and u is exclusive, no need outside u uses anything beneath m.
    pub(super) fn group_exclusivity(&mut self) {
        let (tasks, machine) = (self.tasks, &self.survey.cluster.machine);
        let exclusive = tasks.iter().enumerate().flat_map(|(job, task)| {
            (0..task.demand.groups.len())
                .filter(|&need| task.demand.groups[need].exclusive)
                .map(move |need| (job, need))
        });
        for (owner, need) in exclusive {
            let fences: BTreeMap<GroupId, _> =
                self.supplies[owner].groups[need].iter().copied().collect();
            let around = |scope: Scope| {
                scope
                    .into_iter()
                    .flat_map(|scope| machine.lineage(scope))
                    .filter_map(|group| fences.get(&group).copied())
                    .collect_vec()
            };
            for (job, (task, supply)) in tasks.iter().zip(&mut self.supplies).enumerate() {
                let is_outsider = |from: Option<usize>| {
                    job != owner || task.demand.lineage(from).all(|above| above != need)
                };
                for (&(item, scope), terms) in &mut supply.instances {
                    let (parent, count) = parent_and_count(task.demand, item);
                    let in_patterns = match item {
                        Item::Leaf(_) => true,
                        Item::Group(group) => supply.groups[group].is_empty(),
                        Item::Pool(_) => job != owner,
                    };
                    if !in_patterns || !is_outsider(parent) || around(scope).is_empty() {
                        continue;
                    }
                    // Patterns are maximal, so the row binds what is used, not what is supplied.
                    let most = count.saturating_mul(task.demand.instances(parent));
                    let used = self.program.var(most, 0, || format!("used_{item:?}"));
                    self.program
                        .bound_by(&[(used, 1)], 1, terms, || format!("supplied_{item:?}"));
                    *terms = vec![(used, 1)];
                    around(scope).into_iter().for_each(|fence| {
                        self.program.at_most(
                            vec![(used, 1), (fence, signed(most))],
                            signed(most),
                            || "exclusive_group".into(),
                        )
                    });
                }
                for &(group, column) in supply
                    .groups
                    .iter()
                    .enumerate()
                    .filter(|(other, _)| is_outsider(Some(*other)))
                    .flat_map(|(_, columns)| columns)
                {
                    around(Some(group)).into_iter().for_each(|fence| {
                        self.program.at_most(vec![(column, 1), (fence, 1)], 1, || {
                            "exclusive_group".into()
                        })
                    });
                }
            }
        }
    }

    /// Capacity of a group's pool: `sum of what the needs take <= free`.
    pub(super) fn pool_capacity(&mut self) {
        let cluster = self.survey.cluster;
        let columns = self
            .supplies
            .iter()
            .flat_map(|supply| supply.pools.iter().flatten())
            .map(|&(group, pool, column, unit)| ((group, pool, unit), (column, 1)));
        for ((group, pool, unit), terms) in columns
            .into_group_map()
            .into_iter()
            .sorted_by_key(|(key, _)| *key)
        {
            self.program
                .at_most(terms, signed(cluster.free_pool(group, pool) / unit), || {
                    format!("pool_of_{}", cluster.machine.groups[group].name)
                });
        }
    }
}
