//! The one integer program. docs/formulation.md states it in mathematics.
//!
//! Chassis supply instances of the request's needs and allocations of its sets, either by class
//! and pattern ([`pooled`]) or one by one ([`unpooled`]). The rows that ask for that supply
//! ([`tree`], [`storage`]) are the same for both.

pub mod offers;
pub mod pooled;
mod storage;

mod tree;

pub mod unpooled;

use crate::bounds::Outlook;
use crate::rabbit::{Allot, Exclusion};
pub use tree::gcd;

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

/// What a program minimises.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goals {
    /// Nodes, then chassis, then best-effort allocations off the job's rabbits.
    Best,
    Chassis,
    Nothing,
}

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    pub goals: Goals,
    /// Counts interchangeable chassis once wherever that is exact.
    pub pooling: bool,
    /// Assumes that the fewest nodes by arithmetic can be had, which rules out most patterns.
    pub hopeful: bool,
    /// Each job has a column that says whether it runs.
    pub optional: bool,
    pub named: bool,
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

/// How the chassis were written down, for decoding.
pub enum Encoding {
    Pooled(pooled::Blocks),
    Unpooled(Vec<unpooled::Cell>),
}

pub struct Formulation<'a> {
    pub program: Program,
    pub survey: &'a Survey<'a>,
    pub tasks: &'a [Task<'a>],
    settings: Settings,
    /// Empty where the request names no group with columns.
    scopes: IndexVec<GroupId, Scope>,
    pub supplies: Vec<Supply>,
    pub encoding: Encoding,
}

/// Whether placements of a demand can differ in their number of nodes.
pub fn nodes_vary(demand: &Demand) -> bool {
    let needs = &demand.nodes;
    !needs.iter().all(|need| need.exclusive)
        && !needs
            .iter()
            .all(|need| !need.floating && need.family == needs[0].family)
}

impl<'a> Formulation<'a> {
    pub fn new(survey: &'a Survey<'a>, tasks: &'a [Task<'a>], settings: Settings) -> Self {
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
        let pooling =
            pooled::Pooling::of(survey, tasks).filter(|_| settings.pooling && !settings.optional);
        formulation.add_jobs(
            pooling
                .as_ref()
                .is_some_and(pooled::Pooling::covers_chassis_needs),
        );
        formulation.program.lead();
        formulation.encoding = match pooling {
            Some(pooling) => Encoding::Pooled(formulation.add_pooled(pooling)),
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
        let hosts: Terms = supply.hosts.values().flatten().copied().collect();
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
