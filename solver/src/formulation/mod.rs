//! The one integer program. docs/formulation.md states it in mathematics.
//!
//! Chassis supply instances of the request's needs and allocations of its sets, either by class
//! and pattern ([`pooled`]) or one by one ([`unpooled`]). The rows that ask for that supply
//! ([`tree`], [`storage`]) are the same for both.

pub mod offers;
pub mod patterns;
pub mod pooled;
mod pooling;
mod storage;
mod tree;
pub mod unpooled;

use crate::bounds::Outlook;
use crate::classes::loose::Cut;
use crate::rabbit::{Allot, Exclusion, exclusions};
use offers::Form;
use pooling::Pooling;
use rustc_hash::FxHashSet;

use crate::classes::Survey;
use crate::program::{Program, Terms, Var, signed};
use index_vec::IndexVec;
use std::collections::BTreeMap;
use warren_model::demand::Demand;
use warren_model::machine::{ChassisId, GroupId};

/// One job as the program takes it: its demand, with a count and a size for every set.
#[derive(Clone)]
pub struct Task<'a> {
    pub demand: &'a Demand,
    pub outlook: &'a Outlook,
    /// One for each of the demand's sets.
    pub allots: Vec<Allot>,
    pub exclusions: Vec<Exclusion>,
}

impl<'a> Task<'a> {
    /// With so many allocations of each set for each of `copies` copies.
    pub fn new(demand: &'a Demand, outlook: &'a Outlook, counts: &[u64], copies: u64) -> Self {
        let allots = demand
            .sets
            .iter()
            .zip(counts)
            .map(|(set, &count)| Allot::new(set, count, copies));
        Self {
            demand,
            outlook,
            allots: allots.collect(),
            exclusions: exclusions(demand, copies),
        }
    }

    /// The most instances of its node needs, and so the most nodes and chassis that it has.
    fn most_instances(&self, copies: u64) -> u64 {
        let each = self.demand.nodes.iter().map(|need| self.demand.most(need));
        each.fold(0, u64::saturating_add).saturating_mul(copies)
    }

    fn allocations(&self) -> u64 {
        self.allots
            .iter()
            .map(|allot| allot.count)
            .fold(0, u64::saturating_add)
    }
}

/// What a program minimises.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goals {
    /// Nodes, then chassis, then best-effort allocations off the job's rabbits.
    Best,
    Chassis,
    Nothing,
}

#[derive(Debug, Clone, Copy)]
pub struct Settings<'a> {
    pub goals: Goals,
    /// Counts interchangeable chassis once wherever that is exact.
    pub pooling: bool,
    /// Assumes that the fewest nodes by arithmetic can be had, which rules out most patterns.
    pub hopeful: bool,
    /// Chassis without any of the job's nodes may hold its allocations.
    pub lending: bool,
    /// Each job has a column that says whether it runs.
    pub optional: bool,
    pub named: bool,
    /// Rows that earlier solutions broke.
    pub cuts: &'a [Cut],
}

impl Settings<'_> {
    pub fn new(goals: Goals, pooling: bool) -> Self {
        Self {
            goals,
            pooling,
            hopeful: false,
            lending: true,
            optional: false,
            named: false,
            cuts: &[],
        }
    }
}

/// A need of one job that chassis or groups supply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Item {
    Leaf(usize),
    Group(usize),
    Pool(usize),
}

/// The nearest group that has columns of its own, if any does.
pub type Scope = Option<GroupId>;

/// The sums that the chassis contribute for one job.
#[derive(Default)]
pub struct Supply {
    instances: BTreeMap<(Item, Scope), Terms>,
    /// Chassis that hold the job's nodes.
    hosts: BTreeMap<Scope, Terms>,
    nodes: Terms,
    /// By set: all its allocations, and those on the job's rabbits.
    allocations: Vec<Terms>,
    local: Vec<Terms>,
    /// By group need: a column for each candidate, unless chassis patterns stand for them.
    pub groups: Vec<Vec<(GroupId, Var)>>,
    /// By pool need: the group, the index of its pool, the column, and the amount that one of it stands for.
    pub pools: Vec<Vec<(GroupId, usize, Var, u64)>>,
    runs: Option<Var>,
}

impl Supply {
    fn add(&mut self, item: Item, scope: Scope, column: Var, instances: u64) {
        self.instances
            .entry((item, scope))
            .or_default()
            .push((column, signed(instances)));
    }

    fn of(&self, item: Item) -> impl Iterator<Item = (Scope, &Terms)> {
        let alike = self
            .instances
            .iter()
            .filter(move |((of, _), _)| *of == item);
        alike.map(|((_, scope), terms)| (*scope, terms))
    }

    fn all_hosts(&self) -> Terms {
        self.hosts.values().flatten().copied().collect()
    }
}

/// How the chassis were written down, for decoding.
pub enum Encoding {
    Pooled(pooled::Blocks),
    Unpooled(Vec<unpooled::Cell>),
}

pub struct Formulation<'a> {
    pub program: Program,
    pub survey: &'a Survey<'a>,
    pub tasks: &'a [Task<'a>],
    settings: Settings<'a>,
    /// Empty where the request names no group with columns.
    scopes: IndexVec<GroupId, Scope>,
    pub supplies: Vec<Supply>,
    pub encoding: Encoding,
}

/// Whether placements of a demand can differ in their number of nodes.
pub fn nodes_vary(demand: &Demand) -> bool {
    let needs = &demand.nodes;
    let are_distinct = needs.iter().all(|need| need.exclusive)
        || needs
            .iter()
            .all(|need| !need.floating && need.family == needs[0].family);
    !are_distinct || needs.iter().any(|need| need.fills.is_some())
}

impl<'a> Formulation<'a> {
    pub fn new(survey: &'a Survey<'a>, tasks: &'a [Task<'a>], settings: Settings<'a>) -> Self {
        let pooling = settings.pooling.then(|| Pooling::of(survey, tasks, true));
        Self::encoded(survey, tasks, settings, pooling.flatten())
    }

    /// The part of the program in which a job's nodes and all its allocations lie together, if that is small.
    pub fn on_own_rabbits(
        survey: &'a Survey<'a>,
        tasks: &'a [Task<'a>],
        goals: Goals,
    ) -> Option<Self> {
        let settings = Settings {
            hopeful: true,
            lending: false,
            ..Settings::new(goals, true)
        };
        let demand = tasks[0].demand;
        (demand.nodes.len() == 1 && demand.groups.is_empty()).then_some(())?;
        let pooling =
            Pooling::of(survey, tasks, false).filter(|pooling| pooling.form == Form::OneLeaf)?;
        Some(Self::encoded(survey, tasks, settings, Some(pooling)))
    }

    fn encoded(
        survey: &'a Survey<'a>,
        tasks: &'a [Task<'a>],
        settings: Settings<'a>,
        pooling: Option<Pooling>,
    ) -> Self {
        let mut formulation = Self {
            program: if settings.named {
                Program::named()
            } else {
                Program::default()
            },
            scopes: IndexVec::new(),
            supplies: Vec::new(),
            encoding: Encoding::Unpooled(Vec::new()),
            survey,
            tasks,
            settings,
        };
        let in_patterns = pooling
            .as_ref()
            .is_some_and(|pooling| pooling.form == Form::NamedChassis);
        formulation.add_scopes(in_patterns);
        formulation.encoding = match pooling {
            Some(pooling) => {
                formulation.add_jobs(&FxHashSet::default());
                Encoding::Pooled(formulation.add_pooled(&pooling))
            }
            None => Encoding::Unpooled(formulation.add_unpooled()),
        };
        formulation.group_exclusivity();
        formulation.pool_capacity();
        for job in 0..tasks.len() {
            formulation.uniformity(job);
            formulation.distinctness(job);
            formulation.allocation_counts(job);
        }
        formulation.add_goals();
        formulation
    }

    /// The column that says whether a job runs.
    pub fn runs(&self, job: usize) -> Option<Var> {
        self.supplies[job].runs
    }

    pub fn scope(&self, group: GroupId) -> Scope {
        self.scopes.get(group).copied().flatten()
    }

    fn rabbit_name(&self, chassis: ChassisId) -> String {
        self.survey
            .cluster
            .machine
            .chassis_name(chassis)
            .to_string()
    }

    /// `terms >= count`, or no bound if the job does not run.
    fn require(&mut self, job: usize, terms: &Terms, count: u64, name: impl FnOnce() -> String) {
        match self.supplies[job].runs {
            Some(runs) => self
                .program
                .bound_by(&[(runs, signed(count))], 1, terms, name),
            None => self.program.at_least(terms, signed(count), name),
        }
    }

    fn add_goals(&mut self) {
        let ([task], [supply]) = (self.tasks, &self.supplies[..]) else {
            return;
        };
        let hosts = supply.all_hosts();
        let nodes = supply.nodes.clone();
        if self.settings.goals == Goals::Best && nodes_vary(task.demand) {
            self.program
                .minimise(nodes, signed(task.outlook.least_nodes));
        } else if self.settings.goals == Goals::Nothing {
            return;
        }
        self.program
            .minimise(hosts, signed(task.outlook.least_chassis));
        if self.settings.goals == Goals::Best {
            self.best_effort_location();
        }
    }
}
