//! The rows of the resource tree: groups, pools, and the one rule that holds at every level.

use super::{Formulation, Item, Scope, Supply};
use crate::program::{Terms, Var, signed};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use warren_model::demand::Demand;
use warren_model::machine::GroupId;
use warren_model::syntax::gcd;

/// An item's parent, and its count for each instance of that parent.
pub(super) fn parent_and_count(demand: &Demand, item: Item) -> (Option<usize>, u64) {
    match item {
        Item::Leaf(need) => (demand.nodes[need].parent, demand.nodes[need].count),
        Item::Group(need) => (demand.groups[need].parent, demand.groups[need].count),
        Item::Pool(need) => (demand.pools[need].parent, demand.pools[need].amount),
    }
}

impl Formulation<'_> {
    /// The groups of each type that a job names have columns. With `in_patterns`, chassis have none.
    pub(super) fn add_scopes(&mut self, in_patterns: bool) {
        let machine = &self.survey.cluster.machine;
        let named = self
            .tasks
            .iter()
            .flat_map(|task| &task.demand.groups)
            .map(|need| &need.kind);
        let named = named
            .filter(|kind| !(in_patterns && machine.kind(kind).is_chassis))
            .collect_vec();
        if named.is_empty() {
            return;
        }
        for (id, group) in machine.groups.iter_enumerated() {
            let around = group.parent.and_then(|parent| self.scopes[parent]);
            self.scopes.push(if named.contains(&&group.kind) {
                Some(id)
            } else {
                around
            });
        }
    }

    /// Adds each job's columns for pools and for groups, other than those that are `left_out`.
    pub(super) fn add_jobs(&mut self, left_out: &FxHashSet<GroupId>) {
        for (job, task) in self.tasks.iter().enumerate() {
            let sets = vec![Terms::new(); task.demand.sets.len()];
            let runs = self
                .settings
                .optional
                .then(|| self.program.var(1, 0, || format!("runs_job{job}")));
            self.supplies.push(Supply {
                allocations: sets.clone(),
                local: sets,
                runs,
                ..Supply::default()
            });
            for need in 0..task.demand.groups.len() {
                self.add_groups(job, need, left_out);
            }
            for need in 0..task.demand.pools.len() {
                self.add_pools(job, need);
            }
        }
        self.program.lead();
    }

    /// `x[u, m]`, how often group m stands for need u.
    fn add_groups(&mut self, job: usize, index: usize, left_out: &FxHashSet<GroupId>) {
        let (task, groups) = (&self.tasks[job], &self.survey.cluster.machine.groups);
        let need = &task.demand.groups[index];
        let most = if need.exclusive {
            1
        } else {
            self.survey.copies
        };
        let mut columns = Vec::new();
        for &group in &task.outlook.candidates[index] {
            if self.scope(group) == Some(group) && !left_out.contains(&group) {
                let column = self.program.var(most, 0, || {
                    format!("take_{}_for_{}{index}", groups[group].name, need.kind)
                });
                let around = groups[group].parent.and_then(|parent| self.scope(parent));
                self.supplies[job].add(Item::Group(index), around, column, 1);
                columns.push((group, column));
            }
        }
        self.supplies[job].groups.push(columns);
    }

    /// What a need draws from each group's pool, in the largest unit that all amounts share.
    fn add_pools(&mut self, job: usize, index: usize) {
        let (survey, kind) = (self.survey, &self.tasks[job].demand.pools[index].kind);
        let alike = self
            .tasks
            .iter()
            .flat_map(|task| &task.demand.pools)
            .filter(|other| other.kind == *kind);
        let unit = survey
            .pools(kind)
            .map(|(.., free)| free)
            .chain(alike.map(|other| other.amount))
            .fold(0, gcd);
        let mut columns = Vec::new();
        for (group, pool, free) in survey.pools(kind) {
            let name = || {
                format!(
                    "{kind}{index}_from_{}",
                    survey.cluster.machine.groups[group].name
                )
            };
            let (column, scope) = (self.program.var(free / unit, 0, name), self.scope(group));
            self.supplies[job].add(Item::Pool(index), scope, column, 1);
            columns.push((group, pool, column, unit));
        }
        self.supplies[job].pools.push(columns);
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
    /// `instances of w beneath m >= count(w, m) * x[u, m]`.
    ///
    /// The job itself is the one instance of the root. Skipped levels vanish into the sum, and
    /// decoding trims any surplus.
    pub(super) fn uniformity(&mut self, job: usize) {
        let demand = self.tasks[job].demand;
        let leaves = (0..demand.nodes.len()).map(Item::Leaf);
        for item in leaves
            .chain((0..demand.groups.len()).map(Item::Group))
            .chain((0..demand.pools.len()).map(Item::Pool))
        {
            let supply = &self.supplies[job];
            let (parent, mut count) = parent_and_count(demand, item);
            if let Item::Pool(need) = item {
                count /= supply.pools[need].first().map_or(1, |(.., unit)| *unit);
            }
            match parent {
                Some(parent) => self.uniform_in(job, item, parent, count),
                None => {
                    let all = supply
                        .of(item)
                        .flat_map(|(_, terms)| terms)
                        .copied()
                        .collect();
                    self.require(job, &all, count.saturating_mul(self.survey.copies), || {
                        format!("count_of_{item:?}")
                    });
                }
            }
        }
    }

    fn uniform_in(&mut self, job: usize, item: Item, parent: usize, count: u64) {
        let (task, supply, machine) = (
            &self.tasks[job],
            &self.supplies[job],
            &self.survey.cluster.machine,
        );
        let count_in = |group| match item {
            Item::Leaf(leaf) => task.demand.nodes[leaf].count_in(group, machine),
            _ => count,
        };
        let columns = &supply.groups[parent];
        let shares = columns
            .iter()
            .map(|&(group, column)| (Some(group), vec![(column, signed(count_in(group)))]))
            .collect_vec();
        // Where groups of one type nest, the outer one must also cover the inner ones.
        let asked = self.beneath(shares.iter().map(|(scope, terms)| (*scope, terms)));
        let have = self.beneath(supply.of(item));
        let hosts = self.beneath(supply.hosts.iter().map(|(scope, terms)| (*scope, terms)));
        for &(group, column) in columns {
            let (name, have) = (
                &machine.groups[group].name,
                have.get(&group).map_or(&[][..], Vec::as_slice),
            );
            self.program.bound_by(&asked[&group], 1, have, || {
                format!("uniform_{item:?}_in_{name}")
            });
            // It only tightens the relaxation.
            if let (Item::Leaf(_), Some(&least), Some(hosts)) =
                (item, task.outlook.chassis_in.get(&group), hosts.get(&group))
            {
                self.program
                    .bound_by(&[(column, signed(least))], 1, hosts, || {
                        format!("fewest_chassis_in_{name}")
                    });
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
        for (owner, task) in self.tasks.iter().enumerate() {
            for need in task.demand.groups.iter().positions(|need| need.exclusive) {
                let fences = self.supplies[owner].groups[need].iter().copied().collect();
                for job in 0..self.tasks.len() {
                    self.keep_out(job, (job == owner).then_some(need), &fences);
                }
            }
        }
    }

    /// Keeps a job out of the groups whose `fences` are set. If they are its `own` need's, what lies beneath that may enter.
    fn keep_out(&mut self, job: usize, own: Option<usize>, fences: &BTreeMap<GroupId, Var>) {
        let (demand, machine) = (self.tasks[job].demand, &self.survey.cluster.machine);
        let (program, supply) = (&mut self.program, &mut self.supplies[job]);
        let around = |scope: Scope| {
            let groups = scope.into_iter().flat_map(|scope| machine.lineage(scope));
            groups
                .filter_map(|group| fences.get(&group).copied())
                .collect_vec()
        };
        let is_outsider =
            |from: Option<usize>| demand.lineage(from).all(|above| Some(above) != own);
        for (&(item, scope), terms) in &mut supply.instances {
            let (parent, count) = parent_and_count(demand, item);
            let (in_patterns, most) = match item {
                Item::Leaf(leaf) => (true, demand.most(&demand.nodes[leaf])),
                Item::Group(group) => (
                    supply.groups[group].is_empty(),
                    demand.instances(Some(group)),
                ),
                Item::Pool(_) => (
                    own.is_none(),
                    count.saturating_mul(demand.instances(parent)),
                ),
            };
            if !in_patterns || !is_outsider(parent) || around(scope).is_empty() {
                continue;
            }
            // Patterns are maximal, so the row binds what is used, not what is supplied.
            let used = program.var(most, 0, || format!("used_{item:?}"));
            program.bound_by(&[(used, 1)], 1, terms, || format!("supplied_{item:?}"));
            *terms = vec![(used, 1)];
            for fence in around(scope) {
                program.at_most(vec![(used, 1), (fence, signed(most))], signed(most), || {
                    "exclusive_group".into()
                });
            }
        }
        let outsiders = supply
            .groups
            .iter()
            .enumerate()
            .filter(|(other, _)| is_outsider(Some(*other)));
        for &(group, column) in outsiders.flat_map(|(_, columns)| columns) {
            for fence in around(Some(group)) {
                program.at_most(vec![(column, 1), (fence, 1)], 1, || {
                    "exclusive_group".into()
                });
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
