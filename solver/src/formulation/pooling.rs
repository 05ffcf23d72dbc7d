//! Where chassis can be pooled exactly, and which of them are interchangeable.

use super::offers::{Form, Host, Offer};
use super::{Formulation, Task};
use crate::classes::Survey;
use crate::classes::matching::MOST_MATCHED;
use crate::rabbit::{Beside, Combinations, Stock};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use warren_model::demand::{Demand, NodeNeed, Strategy};
use warren_model::machine::{ChassisId, Machine};

/// A job whose chassis can be pooled exactly.
pub(super) struct Pooling {
    pub form: Form,
    pub combinations: Combinations,
}

/// A class before it has columns: for each combination what it offers, or `None` if it does not fit.
pub(super) type Sorted = (Vec<Option<Vec<Offer>>>, Vec<ChassisId>);

/// The code of a combination that does not fit, and of one that offers nothing.
const DOES_NOT_FIT: u32 = 0;
const NOTHING: u32 = 1;

/// Whether the leaves of a chassis need are one, or a few that cannot share a node.
fn are_matched(need: usize, survey: &Survey<'_>) -> bool {
    let leaves = survey
        .leaves
        .iter()
        .map(|leaf| leaf.need)
        .filter(|leaf| leaf.parent == Some(need));
    let mut shared = leaves
        .clone()
        .filter(|leaf| !leaf.exclusive)
        .map(|leaf| leaf.family);
    match leaves.clone().count() {
        1 => true,
        2..=MOST_MATCHED => {
            survey.copies == 1 && shared.all_equal() && leaves.clone().all(|leaf| !leaf.floating)
        }
        _ => false,
    }
}

/// Whether these chassis needs hold every leaf and nothing else, and no two can be one chassis.
fn are_simple(named: &[usize], survey: &Survey<'_>, demand: &Demand) -> bool {
    let is_named = |need: &NodeNeed| need.parent.is_some_and(|parent| named.contains(&parent));
    let others = demand
        .groups
        .iter()
        .map(|need| need.parent)
        .chain(demand.pools.iter().map(|need| need.parent));
    let needs = || named.iter().map(|&need| &demand.groups[need]);
    demand.nodes.iter().all(is_named)
        && named.iter().all(|&need| are_matched(need, survey))
        && others.flatten().all(|parent| !named.contains(&parent))
        && needs().map(|need| need.family).all_equal()
        && (demand.groups.len() == 1 || needs().all(|need| !need.exclusive))
}

fn form(survey: &Survey<'_>, demand: &Demand, machine: &Machine) -> Option<Form> {
    let named = demand
        .groups
        .iter()
        .positions(|need| machine.kind(&need.kind).is_chassis)
        .collect_vec();
    let computes_only = demand.nodes.iter().all(|need| !need.on_rabbit);
    if !named.is_empty() {
        return (computes_only && are_simple(&named, survey, demand)).then_some(Form::NamedChassis);
    }
    if demand
        .sets
        .iter()
        .any(|set| matches!(set.strategy, Strategy::PerChassis { .. }))
    {
        return None;
    }
    let in_one_group = |chassis| {
        survey
            .entries(chassis)
            .iter()
            .map(|entry| entry.group)
            .all_equal()
    };
    let is_one_leaf = demand.nodes.len() <= 1
        && computes_only
        && (demand.groups.is_empty() || machine.chassis.indices().all(in_one_group));
    Some(if is_one_leaf {
        Form::OneLeaf
    } else {
        Form::Open
    })
}

impl Pooling {
    /// `None` where pooling would not be exact, or patterns would explode.
    pub fn of(survey: &Survey<'_>, tasks: &[Task<'_>], lending: bool) -> Option<Self> {
        let [task] = tasks else { return None };
        Some(Self {
            form: form(survey, task.demand, &survey.cluster.machine)?,
            combinations: Combinations::of(
                task.demand,
                &task.allots,
                &task.exclusions,
                survey.largest_stock(lending),
            )?,
        })
    }
}

/// Gives each distinct value a small number.
struct Numbering<T> {
    numbers: FxHashMap<T, u32>,
    values: Vec<T>,
}

impl<T: Clone + Eq + std::hash::Hash> Numbering<Vec<T>> {
    fn new() -> Self {
        Self {
            numbers: FxHashMap::default(),
            values: Vec::new(),
        }
    }

    fn number(&mut self, value: &[T]) -> u32 {
        self.numbers.get(value).copied().unwrap_or_else(|| {
            self.numbers
                .insert(value.to_vec(), self.values.len() as u32);
            self.values.push(value.to_vec());
            self.values.len() as u32 - 1
        })
    }
}

impl Formulation<'_> {
    /// The chassis needs that a chassis could be an instance of.
    pub(super) fn eligible(&self, chassis: ChassisId) -> impl Iterator<Item = usize> + '_ {
        let own = self.survey.cluster.machine.chassis[chassis].group;
        let candidates = self.tasks[0].outlook.candidates.iter();
        candidates
            .positions(move |groups| own.is_some_and(|own| groups.binary_search(&own).is_ok()))
    }

    /// The chassis that could serve, in runs that the program cannot tell apart.
    fn runs_of_chassis<'b>(
        &'b self,
        form: Form,
        lenders: &'b [ChassisId],
    ) -> impl Iterator<Item = (&'b [ChassisId], Stock)> {
        let survey = self.survey;
        let longest = if self.scopes.is_empty() && form != Form::NamedChassis {
            usize::MAX
        } else {
            1
        };
        let hosts = survey
            .hosts(0)
            .flat_map(move |(hosts, stock)| hosts.chunks(longest).map(move |hosts| (hosts, stock)));
        let stock = |chassis: ChassisId| survey.stocks[0][chassis];
        let lenders = lenders.chunk_by(move |&a, &b| stock(a) == stock(b));
        hosts.chain(lenders.map(move |alike| (alike, stock(alike[0]))))
    }

    /// Sorts the chassis by what they offer beside each combination of targets.
    pub(super) fn classify(&self, Pooling { form, combinations }: &Pooling) -> Vec<Sorted> {
        let survey = self.survey;
        let threshold = if self.settings.hopeful {
            self.tasks[0].outlook.threshold
        } else {
            None
        };
        let (mut builds, mut lists, mut signatures) =
            (Numbering::new(), Numbering::new(), Numbering::new());
        lists.number(&[]);
        let mut known: FxHashMap<(u32, u64), u32> = FxHashMap::default();
        let mut members: Vec<Vec<ChassisId>> = Vec::new();
        let (mut build, mut eligible, mut signature) = (Vec::new(), Vec::new(), Vec::new());
        let mut lenders = Vec::new();
        if self.settings.lending && combinations.all.len() > 1 {
            lenders.extend(
                survey.stocks[0]
                    .indices()
                    .filter(|&id| survey.entries(id).is_empty()),
            );
        }
        for (alike, stock) in self.runs_of_chassis(*form, &lenders) {
            let chassis = alike[0];
            let entries = survey.entries(chassis);
            eligible.clear();
            if *form == Form::NamedChassis {
                eligible.extend(self.eligible(chassis));
            }
            build.clear();
            build.extend(
                entries
                    .iter()
                    .map(|entry| (entry.class, self.scope(entry.group), entry.count)),
            );
            build.extend(eligible.iter().map(|&need| (need, None, 0)));
            let build = (!entries.is_empty()).then(|| builds.number(&build));
            let most = entries
                .iter()
                .map(|entry| entry.count)
                .sum::<u64>()
                .saturating_mul(survey.copies);
            signature.clear();
            for targets in &combinations.all {
                signature.push(match (combinations.beside(targets, &stock), build) {
                    (Beside::DoesNotFit, _) => DOES_NOT_FIT,
                    (Beside::Room(room), Some(build)) => {
                        let host = Host {
                            survey,
                            chassis,
                            room: room.min(most),
                        };
                        let list = || lists.number(&host.offers(*form, &eligible, threshold));
                        NOTHING + *known.entry((build, host.room)).or_insert_with(list)
                    }
                    _ => NOTHING,
                });
            }
            if let Some(build) = build
                && signature.iter().any(|&code| code > NOTHING)
            {
                let scope = self
                    .scope(entries[0].group)
                    .map_or(0, |scope| scope.raw() + 1);
                signature.push(if *form == Form::Open { build } else { scope });
                signature.extend(survey.unspared(chassis));
            }
            let class = signatures.number(&signature) as usize;
            members.resize_with(members.len().max(class + 1), Vec::new);
            members[class].extend(alike);
        }
        let list = |code: &u32| Some(lists.values[code.checked_sub(NOTHING)? as usize].clone());
        let spelt = |signature: &Vec<u32>| {
            signature[..combinations.all.len()]
                .iter()
                .map(list)
                .collect()
        };
        // A canonical order lets equal programs be recognised.
        signatures
            .values
            .iter()
            .map(spelt)
            .zip(members)
            .sorted()
            .collect()
    }
}
