//! A machine, grouped so that any number of rabbits fits on a screen.

use super::{Parts, Table, brief};
use itertools::Itertools;
use std::cmp::Reverse;
use warren_model::Bytes;
use warren_model::machine::RABBIT_LABEL;
use warren_model::overview::{Hosts, Overview, RabbitState};
use warren_model::syntax::{counted, grouped, hostlist};

const MOST_GROUPS: usize = 14;
/// With this many rabbits or fewer, each allocation is listed.
const FEW_RABBITS: usize = 8;

pub fn overview(overview: &Overview) -> String {
    overview_parts(overview).text()
}

pub fn overview_parts(overview: &Overview) -> Parts {
    let Overview { nodes, rabbits, .. } = overview;
    let free: Bytes = rabbits
        .iter()
        .filter(|rabbit| rabbit.up)
        .map(|rabbit| rabbit.free)
        .sum();
    let capacity: Bytes = rabbits.iter().map(|rabbit| rabbit.capacity).sum();
    let headline = format!(
        "{}, {} free; {}, {free} of {capacity} free",
        counted(nodes.total, "node"),
        grouped(nodes.free.count),
        counted(rabbits.len() as u64, "rabbit")
    );
    let builds = overview.builds.iter().map(|build| {
        [
            grouped(build.nodes.count),
            brief(&build.nodes.hosts),
            build.inside.clone(),
            build.properties.join(","),
        ]
    });
    let hits = overview.hit.iter().map(|hit| {
        [
            hit.name.to_string(),
            format!("{:?}", hit.lifetime).to_lowercase(),
            hit.loses.clone(),
            brief(&hit.on),
        ]
    });
    Parts::new(headline).with([
        states(overview),
        Table::new(
            "Hardware",
            ["nodes", "hosts", "each has", "properties"],
            builds,
        )
        .showing(6),
        groups(rabbits),
        residents(rabbits),
        Table::new(
            "Hit by down hardware",
            ["hit", "lifetime", "loses", "on"],
            hits,
        )
        .showing(12),
    ])
}

fn states(overview: &Overview) -> Table {
    let nodes = &overview.nodes;
    let states: [(&str, &Hosts); 6] = [
        ("free", &nodes.free),
        ("partly held", &nodes.shared),
        ("held", &nodes.held),
        ("down", &nodes.down),
        ("dead link", &nodes.dead_links),
        ("no rabbit", &overview.without_rabbit),
    ];
    let states = states
        .into_iter()
        .filter(|(_, hosts)| hosts.count > 0)
        .map(|(state, hosts)| [grouped(hosts.count), state.into(), brief(&hosts.hosts)]);
    Table::new("Nodes", ["nodes", "state", "hosts"], states)
}

fn range<T: Ord + Copy>(values: impl Iterator<Item = T>, spell: impl Fn(T) -> String) -> String {
    values
        .minmax()
        .into_option()
        .map_or(String::new(), |(least, most)| {
            [spell(least), spell(most)].into_iter().dedup().join(" to ")
        })
}

fn labels(rabbit: &RabbitState) -> String {
    let missing = (!rabbit.labels.contains(RABBIT_LABEL)).then_some("(no storage=Rabbit)");
    rabbit
        .labels
        .iter()
        .map(String::as_str)
        .filter(|label| *label != RABBIT_LABEL)
        .chain(missing)
        .join(",")
}

/// Rabbits in equal states, or failing that in similar ones.
fn groups(rabbits: &[RabbitState]) -> Table {
    let gathered = |coarseness: u8| {
        let likeness = |rabbit: &&RabbitState| {
            let fullness = Reverse(rabbit.free.0 / (rabbit.capacity.0 / 4 + 1));
            let exact = (coarseness == 0).then_some((
                Reverse(rabbit.free),
                rabbit.capacity,
                rabbit.nodes.free.count,
            ));
            (
                (!rabbit.up, rabbit.state.clone()),
                (coarseness < 3).then(|| labels(rabbit)),
                fullness,
                (coarseness < 2).then(|| rabbit.keys.clone()),
                exact,
            )
        };
        rabbits
            .iter()
            .into_group_map_by(likeness)
            .into_iter()
            .sorted_by(|a, b| a.0.cmp(&b.0))
            .map(|(_, group)| group)
            .collect_vec()
    };
    let groups = (0..3)
        .map(gathered)
        .find(|groups| groups.len() <= MOST_GROUPS)
        .unwrap_or_else(|| gathered(3));
    Table::new(
        "Rabbits",
        [
            "rabbits",
            "names",
            "state",
            "free",
            "of",
            "free nodes",
            "keys",
            "labels",
        ],
        groups.into_iter().map(group_row),
    )
}

fn group_row(group: Vec<&RabbitState>) -> [String; 8] {
    let keys = group
        .iter()
        .flat_map(|rabbit| &rabbit.keys)
        .counts()
        .into_iter()
        .sorted();
    let keys = keys
        .map(|(key, count)| {
            if count == group.len() {
                format!("{key:?}")
            } else {
                format!("{key:?} on {count}")
            }
        })
        .join(", ");
    [
        grouped(group.len() as u64),
        hostlist::abridged(
            hostlist::compress(group.iter().map(|rabbit| &*rabbit.name)),
            26,
        ),
        group[0].state.clone(),
        range(group.iter().map(|rabbit| rabbit.free), |bytes| {
            bytes.to_string()
        }),
        range(group.iter().map(|rabbit| rabbit.capacity), |bytes| {
            bytes.to_string()
        }),
        range(group.iter().map(|rabbit| rabbit.nodes.free.count), grouped),
        keys,
        group
            .iter()
            .map(|rabbit| labels(rabbit))
            .all_equal_value()
            .unwrap_or("various".into()),
    ]
}

/// What lives on each of a few rabbits, or else the largest file systems.
fn residents(rabbits: &[RabbitState]) -> Table {
    let all = rabbits.iter().flat_map(|rabbit| {
        rabbit
            .allocations
            .iter()
            .map(move |resident| (&*rabbit.name, resident))
    });
    let lifetime = |lifetime| format!("{lifetime:?}").to_lowercase();
    if rabbits.len() <= FEW_RABBITS {
        let rows = all.map(|(rabbit, it)| {
            [
                rabbit.into(),
                it.name.to_string(),
                it.label.to_string(),
                format!("{} x {}", it.count, it.size),
                lifetime(it.lifetime),
            ]
        });
        return Table::new(
            "Allocations",
            ["rabbit", "holds", "set", "allocations", "lifetime"],
            rows,
        )
        .showing(60);
    }
    let systems = all
        .into_group_map_by(|(_, resident)| (&resident.name, lifetime(resident.lifetime)))
        .into_iter()
        .map(|((name, lifetime), parts)| {
            let bytes: Bytes = parts
                .iter()
                .map(|(_, resident)| resident.size * resident.count)
                .sum();
            (
                Reverse(bytes),
                [
                    name.to_string(),
                    bytes.to_string(),
                    lifetime,
                    brief(hostlist::compress(
                        parts.iter().map(|(rabbit, _)| *rabbit).dedup(),
                    )),
                ],
            )
        });
    Table::new(
        "File systems",
        ["file system", "size", "lifetime", "rabbits"],
        systems.sorted().map(|(_, row)| row),
    )
    .showing(8)
}
