//! The machine as chassis of nodes and rabbits. Shape tells each state as well as colour does.

use super::page::svg;
use itertools::Itertools;
use maud::{Markup, html};
use std::collections::HashMap;
use warren_model::machine::{ChassisId, Holding, NodeId};
use warren_model::overview::{Resident, residents};
use warren_model::syntax::counted;
use warren_model::{Bytes, Cluster};

/// The side of a node with the gap after it.
const NODE: usize = 8;
const ACROSS: usize = 8;
const BAR: usize = NODE * ACROSS - 1;
const GAP: usize = 9;
const LEGEND: usize = 34;
const PAGE_WIDTH: f64 = 1150.0;
/// Nodes carry their job's number only while they are drawn large enough to read it.
const MOST_NUMBERED: usize = 96;
/// A rabbit's other allocations are drawn one by one up to this many.
const MOST_SEGMENTS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Look {
    Free,
    PartlyTaken,
    Taken,
    Down,
    Job(usize),
}

/// Allocations of one set on one rabbit; `job` is set for the jobs being shown.
pub struct Segment {
    pub job: Option<usize>,
    pub text: String,
    pub bytes: Bytes,
}

pub struct Map<'a> {
    pub cluster: &'a Cluster,
    jobs: &'a [Holding],
    owners: HashMap<NodeId, usize>,
    segments: Vec<Vec<Segment>>,
}

fn segment(job: Option<usize>, resident: &Resident) -> Segment {
    Segment {
        job,
        text: format!(
            "{} {}: {} x {}",
            resident.name, resident.label, resident.count, resident.size
        ),
        bytes: resident.size * resident.count,
    }
}

pub fn colour(job: usize) -> String {
    format!("c{}", job % 8)
}

/// The path of one node in some state.
fn glyph(look: Look, x: usize, y: usize) -> String {
    match look {
        Look::Free => format!("M{x}.3 {y}.3h6.4v6.4h-6.4z"),
        Look::PartlyTaken => format!("M{x} {y}v7h7z"),
        Look::Taken => format!("M{} {}h4v4h-4z", x as f64 + 1.5, y as f64 + 1.5),
        Look::Down => format!("M{} {}l5 5m0-5l-5 5", x + 1, y + 1),
        Look::Job(_) => format!("M{x} {y}h7v7h-7z"),
    }
}

fn class(look: Look) -> String {
    match look {
        Look::Free => "free".into(),
        Look::PartlyTaken | Look::Taken => "taken".into(),
        Look::Down => "down".into(),
        Look::Job(job) => format!("job {}", colour(job)),
    }
}

pub fn stripes() -> Markup {
    html! { defs { pattern id="stripes" width="2" height="2" patternUnits="userSpaceOnUse" patternTransform="rotate(45)" { rect.taken width="1.2" height="2" {} } } }
}

impl<'a> Map<'a> {
    pub fn new(cluster: &'a Cluster, jobs: &'a [Holding]) -> Self {
        let mut segments = residents(cluster)
            .iter()
            .map(|residents| {
                residents
                    .iter()
                    .map(|resident| segment(None, resident))
                    .collect_vec()
            })
            .collect_vec();
        for (job, set) in jobs
            .iter()
            .enumerate()
            .flat_map(|(job, holding)| holding.allocations.iter().map(move |set| (job, set)))
        {
            for &(chassis, count) in &set.counts {
                let resident = Resident {
                    name: set.owner.clone(),
                    label: set.label.clone(),
                    count,
                    size: set.size,
                    lifetime: set.lifetime,
                };
                segments[chassis.index()].push(segment(Some(job), &resident));
            }
        }
        Self {
            cluster,
            jobs,
            segments,
            owners: jobs
                .iter()
                .enumerate()
                .flat_map(|(job, holding)| holding.nodes().map(move |node| (node, job)))
                .collect(),
        }
    }

    pub fn segments(&self, chassis: ChassisId) -> &[Segment] {
        &self.segments[chassis.index()]
    }

    fn look(&self, node: NodeId) -> Look {
        match self.owners.get(&node) {
            Some(&job) => Look::Job(job),
            None if self.cluster.is_down(node) => Look::Down,
            None if self.cluster.is_wholly_held(node) => Look::Taken,
            None if self.cluster.is_held(node) => Look::PartlyTaken,
            None => Look::Free,
        }
    }

    /// A rabbit's space: what others hold, then what the jobs take, within the outline of its capacity.
    pub fn bar(&self, chassis: ChassisId, y: usize, width: usize, height: usize) -> Markup {
        let Some(rabbit) = &self.cluster.machine.chassis[chassis].rabbit else {
            return html! {};
        };
        let length = |bytes: Bytes| width as f64 * bytes.0 as f64 / rabbit.capacity.0.max(1) as f64;
        let (own, others): (Vec<_>, Vec<_>) = self
            .segments(chassis)
            .iter()
            .partition(|segment| segment.job.is_some());
        let used = self.cluster.used_bytes(chassis);
        let apart = others.len() <= MOST_SEGMENTS
            && others.iter().map(|segment| segment.bytes).sum::<Bytes>() == used;
        let others = if apart {
            others.iter().map(|segment| (None, segment.bytes)).collect()
        } else {
            vec![(None, used)]
        };
        let spans = others
            .into_iter()
            .chain(own.iter().map(|segment| (segment.job, segment.bytes)))
            .scan(0.0, |end: &mut f64, (job, bytes)| {
                // Even a small allocation shows.
                let span = length(bytes).max(0.8);
                let start = end.min(width as f64 - 0.8);
                *end += span;
                Some((job, start, span.min(width as f64 - start)))
            });
        html! {
            @for (job, start, span) in spans {
                path class={ "cut " (job.map_or("striped".into(), |job| class(Look::Job(job)))) } d=(format!("M{start:.1} {y}h{span:.1}v{height}H{start:.1}z")) {}
            }
            path.free d=(format!("M0 {y}h{width}v{height}H0z")) {}
            @if self.cluster.state(chassis).rabbit_down { path.down d=(format!("M0 {y}l{width} {height}m0-{height}L0 {}", y + height)) {} }
        }
    }

    fn tooltip(&self, id: ChassisId) -> String {
        let (machine, nodes) = (
            &self.cluster.machine,
            &self.cluster.machine.chassis[id].nodes,
        );
        let jobs = nodes
            .iter()
            .filter_map(|node| self.owners.get(node))
            .counts()
            .into_iter()
            .sorted();
        let jobs = jobs.map(|(job, nodes)| {
            format!(
                "{}: {}",
                self.jobs[*job].name,
                counted(nodes as u64, "node")
            )
        });
        let allocations = self
            .segments(id)
            .iter()
            .rev()
            .take(2 * MOST_SEGMENTS)
            .map(|segment| segment.text.clone());
        [format!(
            "{}: {}",
            machine.chassis_name(id),
            machine.hostlist(nodes.iter().copied())
        )]
        .into_iter()
        .chain(jobs)
        .chain(allocations)
        .join("\n")
    }

    fn chassis(&self, id: ChassisId, numbered: bool) -> Markup {
        let nodes = &self.cluster.machine.chassis[id].nodes;
        let place = |index: usize| (index % ACROSS * NODE, 10 + index / ACROSS * NODE);
        let paths = nodes
            .iter()
            .enumerate()
            .map(|(index, &node)| (self.look(node), index))
            .into_group_map();
        let dead_links: String = nodes
            .iter()
            .positions(|&node| self.cluster.link_is_dead(node))
            .map(|index| format!("M{} {}h7", place(index).0, place(index).1 + 7))
            .collect();
        let name: String = self
            .cluster
            .machine
            .chassis_name(id)
            .chars()
            .take(14)
            .collect();
        html! {
            title { (self.tooltip(id)) }
            text.name y="7" { (name) }
            @for (look, indices) in paths.into_iter().sorted() {
                path class=(class(look)) d=(indices.iter().map(|&index| glyph(look, place(index).0, place(index).1)).collect::<String>()) {}
                @if let (Look::Job(job), true) = (look, numbered) {
                    @for index in indices { text.mark x=(place(index).0 as f64 + 3.5) y=(place(index).1 + 5) style="font-size:4px" { (job + 1) } }
                }
            }
            @if !dead_links.is_empty() { path.down d=(dead_links) {} }
            (self.bar(id, 11 + nodes.len().div_ceil(ACROSS) * NODE, BAR, 5))
        }
    }

    fn legend(&self) -> Markup {
        let subject = if self.jobs.len() > 1 {
            "planned jobs"
        } else {
            "planned"
        };
        let looks = [
            (Look::Job(0), subject),
            (Look::Taken, "taken"),
            (Look::PartlyTaken, "partly taken"),
            (Look::Free, "free"),
            (Look::Down, "down"),
        ];
        let places = looks
            .into_iter()
            .skip(usize::from(self.jobs.is_empty()))
            .scan(0, |x, (look, name)| {
                Some((
                    look,
                    name,
                    std::mem::replace(x, *x + 22 + 9 * name.len() / 2),
                ))
            });
        html! {
            @for (look, name, x) in places { path class=(class(look)) d=(glyph(look, x, 2)) {} text.name x=(x + 10) y="8.5" { (name) } }
            text.name y="20" { "A square is a node. The bar is the chassis's rabbit: striped if taken, solid if planned." }
        }
    }

    pub fn picture(&self, shown: &[ChassisId]) -> Markup {
        let columns = match shown.len() {
            ..=MOST_NUMBERED => 8,
            _ => 16,
        };
        let numbered = self.jobs.len() > 1 && shown.len() <= MOST_NUMBERED;
        let tall = |id: &ChassisId| {
            16 + self.cluster.machine.chassis[*id]
                .nodes
                .len()
                .div_ceil(ACROSS)
                * NODE
                + GAP
                - 2
        };
        let rows = shown
            .chunks(columns)
            .scan(LEGEND, |y, row| {
                Some((
                    row,
                    std::mem::replace(y, *y + row.iter().map(tall).max().unwrap_or(0)),
                ))
            })
            .collect_vec();
        let height = rows.last().map_or(LEGEND, |(row, y)| {
            y + row.iter().map(tall).max().unwrap_or(0)
        });
        let width = shown.len().clamp(5, columns) * (BAR + GAP);
        let content = html! {
            (stripes())
            g transform="translate(2 0)" {
                (self.legend())
                @for (row, y) in rows { @for (column, &id) in row.iter().enumerate() {
                    g transform={ "translate(" (column * (BAR + GAP)) " " (y) ")" } { (self.chassis(id, numbered)) }
                } }
            }
        };
        svg(
            width,
            height,
            (PAGE_WIDTH / width as f64).min(2.0),
            "The machine's chassis, each with its nodes and its rabbit",
            content,
        )
    }
}
