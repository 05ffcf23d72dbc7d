//! What a job asks for, from any of its input forms.

pub(crate) mod across;
mod builder;
mod choices;
mod chosen;
mod flux;
mod jobspec;
mod lower;

mod tiers;
mod vertex;

pub use builder::RequestBuilder;
pub use choices::{Choice, Preference};

pub use flux::CHUNKS;
pub use vertex::Vertex;

use crate::demand::break_down;
use crate::demand::{Cause, Requirement};
use crate::demand::{Chosen, Demand, FileSystem, Filter, Mount, Strategy};
use crate::error::refuse;
use crate::formats::kube::object_name;
use crate::machine::{Cluster, Lifetime};
use crate::syntax::Directive;
use crate::syntax::{Bytes, Count};
use crate::{Result, limits};
use across::Shares;
use choices::Settled;
use itertools::Itertools;
use serde_json::Value;
use std::sync::Arc;

/// A job's resources, storage and constraints. Build one with [`RequestBuilder`].
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub name: String,
    resources: Vec<Vertex>,
    choices: Vec<Choice>,
    /// The jobspec as it was given, for its tasks and attributes.
    pub(crate) document: Option<Arc<Value>>,
    task_slots: Vec<Arc<str>>,
    tiers: Vec<tiers::TierConfig>,
    /// From breakdowns or directives.
    pub storage: Vec<FileSystem>,
    pub directives: Vec<Directive>,
    pub mounts: Vec<Arc<Mount>>,
    pub filters: Vec<Arc<Filter>>,
    /// Changes that an explanation tries out.
    pub edits: Vec<Edit>,
    on: Option<Arc<Chosen>>,
    pub(crate) queue: Option<String>,
    renamed_from: Option<String>,
    /// Seconds, if limited.
    pub duration: Option<f64>,
    /// Seconds since the epoch, if R is to have times.
    pub start: Option<f64>,
    /// `across` takes the most parents, not the fewest.
    pub spread: bool,
    /// Predict what Flux does, with this many chunks to a rabbit.
    pub as_flux: Option<u64>,
}

/// Another capacity or count for one set of one file system.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    /// What the user would write, so before any padding.
    Capacity {
        system: usize,
        set: usize,
        bytes: Bytes,
    },
    Count {
        system: usize,
        set: usize,
        count: u64,
    },
}

impl Request {
    pub fn resources(&self) -> &[Vertex] {
        &self.resources
    }

    /// The same request with another tree.
    pub fn with_resources(&self, mut resources: Vec<Vertex>) -> Result<Self> {
        let mut choices = choices::prepare(&mut resources)?;
        // Whoever chose the nodes has settled the ranges too.
        choices.retain(|choice| self.on.is_none() || choice.preference == Preference::First);
        Ok(Self {
            choices,
            resources,
            ..self.clone()
        })
    }

    /// The same job under another name, with Servers that are named after it.
    pub fn renamed(&self, name: &str) -> Self {
        Self {
            name: name.into(),
            renamed_from: Some(self.name.clone()),
            ..self.clone()
        }
    }

    /// The same job with its first equal `across` parent balanced; `None` if it has none to balance.
    pub fn balanced(&self) -> Option<Self> {
        fn balance(siblings: &mut [Vertex]) -> bool {
            siblings.iter_mut().any(|vertex| match &mut vertex.across {
                Some(parent) if parent.walk().all(|link| !link.balanced) => {
                    !std::mem::replace(&mut parent.balanced, true)
                }
                _ => balance(&mut vertex.with),
            })
        }
        let mut resources = self.resources.clone();
        balance(&mut resources).then(|| self.with_resources(resources).ok())?
    }

    /// What is left open, in the order that it is settled.
    pub fn choices(&self) -> &[Choice] {
        &self.choices
    }

    pub fn least_values(&self) -> Vec<u64> {
        self.choices
            .iter()
            .map(|choice| choice.count.least())
            .collect()
    }

    fn settled<'a>(&'a self, values: &'a [u64]) -> Settled<'a> {
        Settled {
            choices: &self.choices,
            values,
        }
    }

    /// Whether a choice lies within the alternatives that `values` take.
    pub fn is_active(&self, choice: &Choice, values: &[u64]) -> bool {
        choice
            .guards
            .iter()
            .all(|&(first, position)| self.settled(values).value(first, true) == Some(position))
    }

    /// The total that these `across` parents share.
    pub fn total_for(&self, parents: &Choice, values: &[u64]) -> Option<u64> {
        let (vertex, count) = parents.total.as_ref()?;
        Some(
            self.settled(values)
                .value(*vertex, false)
                .unwrap_or(count.least()),
        )
    }

    /// Whether some `across` shares out a total that is itself a range.
    pub fn shares_a_range(&self) -> bool {
        let totals = self
            .choices
            .iter()
            .filter_map(|choice| choice.total.as_ref());
        totals
            .cartesian_product(&self.choices)
            .any(|((vertex, _), range)| {
                range.vertex == *vertex && range.preference == Preference::Largest
            })
    }

    /// `resources` with every count resolved to an integer.
    pub fn resolved(&self, values: &[u64]) -> Vec<Vertex> {
        self.settled(values).tree(&self.resources)
    }

    /// What the job needs once its choices take these values; `None` if a total does not divide.
    pub fn demand(&self, cluster: &Cluster, values: &[u64]) -> Result<Option<Demand>> {
        self.lower(cluster, values, false)
    }

    /// The demand at the least values, with shares rounded down where they are not whole.
    pub fn least_demand(&self, cluster: &Cluster) -> Result<Option<Demand>> {
        let least = self.least_values();
        self.demand(cluster, &least)?.map_or_else(
            || self.monotone_demand(cluster, &least),
            |demand| Ok(Some(demand)),
        )
    }

    /// A demand that is no harder than [`Self::demand`], and that never gets easier as a range grows.
    ///
    /// It leaves out the rules under which more nodes help, so that ranges can be bisected.
    pub fn monotone_demand(&self, cluster: &Cluster, values: &[u64]) -> Result<Option<Demand>> {
        self.lower(cluster, values, true)
    }

    /// The same request with so many of these `across` parents sharing `total`, and nothing above them.
    ///
    /// `None` where the total is not a plain count, since a smaller one might not be easier.
    pub fn with_parents(&self, choice: &Choice, parents: u64, total: u64) -> Option<Self> {
        fn find(siblings: &mut [Vertex], index: usize) -> Option<&mut Vertex> {
            siblings.iter_mut().find_map(|vertex| {
                if vertex.index == index {
                    Some(vertex)
                } else {
                    find(&mut vertex.with, index)
                }
            })
        }
        let (vertex, _) = choice
            .total
            .as_ref()
            .filter(|(_, count)| count.fixed().is_some())?;
        let mut resources = self.resources.clone();
        let shared = find(&mut resources, *vertex)?;
        let parent = shared.across.as_mut()?;
        (shared.count, parent.count, parent.across) =
            (Count::Fixed(total), Count::Fixed(parents), None);
        self.with_resources(resources).ok()
    }

    fn lower(&self, cluster: &Cluster, values: &[u64], monotone: bool) -> Result<Option<Demand>> {
        let machine = &cluster.machine;
        let Some(tree) = across::expand(
            self.resolved(values),
            machine,
            if monotone || self.on.is_some() {
                Shares::RoundedDown
            } else {
                Shares::Whole
            },
        ) else {
            return Ok(None);
        };
        let lower::Lowering {
            mut demand,
            storage,
            ..
        } = lower::Lowering::of(self, machine, &tree)?;
        demand.file_systems.clone_from(&self.storage);
        self.lower_storage(storage, cluster, &mut demand)?;
        self.edits
            .iter()
            .try_for_each(|edit| edit.apply(&mut demand, cluster))?;
        self.renamed_from
            .iter()
            .for_each(|original| self.name_servers(original, &mut demand));
        demand.sets = demand
            .file_systems
            .iter()
            .flat_map(|system| &system.sets)
            .cloned()
            .collect();
        (demand.filters, demand.mounts) = (self.filters.clone(), self.mounts.clone());
        self.on.iter().for_each(|chosen| chosen.impose(&mut demand));
        validate(&demand)?;
        let exact_nodes = (!monotone && demand.nodes.iter().all(|need| !need.floating))
            .then(|| demand.least_nodes());
        flux::apply_maximums(&mut demand, &cluster.site, exact_nodes);
        if let Some(chunks) = self.as_flux {
            flux::charge(&mut demand, &tree, chunks, exact_nodes);
            let is_uneven = !tree
                .iter()
                .flat_map(Vertex::walk)
                .map(|vertex| vertex.index)
                .all_unique();
            if self
                .choices
                .iter()
                .any(|choice| choice.preference == Preference::Parents)
                || (is_uneven && !monotone)
            {
                demand.refusals.insert(
                    0,
                    Cause::new(
                        Requirement::Policy,
                        "Flux spreads a total only evenly, and over a stated number of parents"
                            .into(),
                        1,
                        0,
                    ),
                );
            }
        }
        if monotone {
            demand.sets.iter_mut().for_each(|set| set.target = None);
        }
        Ok(Some(demand))
    }

    fn name_servers(&self, original: &str, demand: &mut Demand) {
        // Later jobs mount a persistent file system by its name, so only its copies are renamed.
        let renamed = demand
            .file_systems
            .iter_mut()
            .enumerate()
            .filter(|(_, system)| system.lifetime == Lifetime::Job || self.name != original);
        for (index, system) in renamed {
            let name: Arc<str> = format!("{}-{index}", object_name(&self.name)).into();
            demand
                .tiers
                .iter_mut()
                .filter(|tier| tier.servers.as_ref() == Some(&system.name))
                .for_each(|tier| tier.servers = Some(name.clone()));
            system.name = name;
        }
    }

    /// The vertex that counts the job's nodes or slots: the one at the top, or under its one chassis vertex.
    fn counting(resources: &mut [Vertex]) -> Option<&mut Vertex> {
        resources
            .iter_mut()
            .filter(|top| !matches!(&*top.kind, "storage" | "ssd"))
            .exactly_one()
            .ok()
    }

    /// The job as a total of nodes or slots, and the number of chassis that it names, if it has that form.
    pub fn size(&self) -> Option<(Vertex, Option<u64>)> {
        let mut resources = self.resources.clone();
        let top = Self::counting(&mut resources).filter(|_| self.on.is_none())?;
        if let Some(parent) = top.across.take_if(|parent| {
            &*parent.kind == "chassis" && parent.across.is_none() && parent.count.fixed().is_some()
        }) {
            return Some((top.clone(), parent.count.fixed()));
        }
        match (
            &*top.kind,
            top.count.fixed(),
            &top.with
                .iter()
                .filter(|child| &*child.kind != "ssd")
                .collect_vec()[..],
        ) {
            ("chassis", Some(chassis), &[nodes])
                if top.exclusive.is_none() && top.across.is_none() && nodes.across.is_none() =>
            {
                Some((
                    Vertex {
                        count: Count::Fixed(nodes.count.fixed()?.checked_mul(chassis)?),
                        ..nodes.clone()
                    },
                    Some(chassis),
                ))
            }
            _ => Some((top.clone(), None)),
        }
    }

    /// The same job with `total` in place of its top vertex, over so many chassis.
    pub fn resized(&self, mut total: Vertex, chassis: Option<u64>) -> Result<Self> {
        let mut resources = self.resources.clone();
        let Some(top) = Self::counting(&mut resources)
            .filter(|_| chassis.is_none() || (total.across.is_none() && &*total.kind != "chassis"))
        else {
            refuse!("--chassis needs a request with one node or slot vertex at the top"; "use -N, or put a chassis vertex in the request");
        };
        match (chassis, total.count.fixed()) {
            (Some(chassis), Some(nodes)) if nodes < chassis => {
                refuse!("{nodes} nodes cannot fill {chassis} chassis"; "ask for at most {nodes} chassis")
            }
            (Some(chassis), Some(nodes)) if nodes.is_multiple_of(chassis) => {
                total = Vertex::new(
                    "chassis",
                    Count::Fixed(chassis),
                    vec![Vertex {
                        count: Count::Fixed(nodes / chassis),
                        ..total
                    }],
                );
            }
            (Some(chassis), _) => {
                total.across = Some(Box::new(Vertex {
                    balanced: true,
                    ..Vertex::new("chassis", Count::Fixed(chassis), Vec::new())
                }))
            }
            (None, _) => {}
        }
        *top = total;
        self.with_resources(resources)
    }
}

fn validate(demand: &Demand) -> Result<()> {
    if demand.sets.len() > limits::SETS {
        refuse!("the request has {} allocation sets, above the limit of {}", demand.sets.len(), limits::SETS; "ask for fewer file systems");
    }
    if let Some(name) = demand
        .file_systems
        .iter()
        .map(|system| &system.name)
        .duplicates()
        .next()
    {
        refuse!("two file systems would have Servers named {name}"; "give each its own name or label");
    }
    let per_node = |system: &&FileSystem| {
        system
            .sets
            .iter()
            .any(|set| matches!(set.strategy, Strategy::PerCompute | Strategy::PerServer))
    };
    if let Some(system) =
        demand.file_systems.iter().find(per_node).filter(|_| {
            demand.nodes.iter().all(|need| need.on_rabbit) && demand.refusals.is_empty()
        })
    {
        refuse!("{} is allocated for each node, but the request has no compute nodes", system.title(); "add -N or a jobspec");
    }
    Ok(())
}

impl Edit {
    fn apply(self, demand: &mut Demand, cluster: &Cluster) -> Result<()> {
        let (Self::Capacity { system, set, .. } | Self::Count { system, set, .. }) = self;
        let Some(system) = demand
            .file_systems
            .get_mut(system)
            .filter(|system| set < system.sets.len())
        else {
            return Ok(());
        };
        match (self, &system.directive) {
            (Self::Capacity { bytes, .. }, Some(directive))
                if !matches!(system.sets[set].strategy, Strategy::PerChassis { .. }) =>
            {
                let directive = (**directive).clone().with_capacity(bytes);
                system.sets[set].capacity =
                    break_down(&directive, &cluster.site, &system.name)?.sets[set].capacity;
            }
            (Self::Capacity { bytes, .. }, _) => system.sets[set].capacity = bytes,
            (Self::Count { count, .. }, _) => {
                system.sets[set].strategy = Strategy::Across {
                    count: Some(count),
                    scale: 10,
                    least: 1,
                }
            }
        }
        Ok(())
    }
}
