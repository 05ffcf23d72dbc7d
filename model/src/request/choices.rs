//! What a request leaves open: `xor_slot` alternatives, ranges and `across` parents.

use super::{Request, Vertex};
use crate::error::refuse;
use crate::syntax::Count;
use crate::{Result, limits};
use itertools::Itertools;
use std::sync::Arc;

/// Which of a choice's values is best.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Preference {
    /// The first alternative. Values are positions among the `xor_slot`s.
    First,
    Largest,
    /// The fewest `across` parents, or the most under `--spread`.
    Parents,
}

/// One open value. A request lists its choices in the order that they are settled.
#[derive(Debug, Clone, PartialEq)]
pub struct Choice {
    pub preference: Preference,
    pub count: Count,
    pub kind: Arc<str>,
    pub(super) vertex: usize,
    /// For `across` parents: the vertex that they share, and its count.
    pub(super) total: Option<(usize, Count)>,
    pub balanced: bool,
    /// The alternatives that it lies in: each group's first vertex, and a position.
    pub(super) guards: Vec<(usize, u64)>,
    depth: usize,
}

/// Numbers the vertices, validates the tree as a whole, and lists its choices.
pub(super) fn prepare(resources: &mut [Vertex]) -> Result<Vec<Choice>> {
    fn number(vertex: &mut Vertex, next: &mut usize) {
        vertex.index = *next;
        *next += 1;
        vertex
            .with
            .iter_mut()
            .chain(vertex.across.as_deref_mut())
            .for_each(|child| number(child, next));
    }
    let mut vertices = 0;
    resources
        .iter_mut()
        .for_each(|vertex| number(vertex, &mut vertices));
    if vertices > limits::VERTICES {
        refuse!("the request has {vertices} vertices, above the limit of {}", limits::VERTICES; "merge equal vertices by raising their count");
    }
    if let Some(label) = labels(resources).into_iter().duplicates().next() {
        refuse!("two vertices have the label {label}"; "give each its own label");
    }
    let mut choices = Vec::new();
    collect(resources, 0, &[], &mut choices)?;
    choices.sort_by_key(|choice| {
        (
            choice.preference != Preference::First,
            choice.depth,
            choice.vertex,
        )
    });
    Ok(choices)
}

/// Alternatives may use the same labels, since only one of them is taken.
fn labels(siblings: &[Vertex]) -> Vec<&Arc<str>> {
    fn of(vertex: &Vertex) -> Vec<&Arc<str>> {
        vertex
            .label
            .iter()
            .chain(labels(&vertex.with))
            .chain(vertex.across.iter().flat_map(|parent| of(parent)))
            .collect()
    }
    let (alternatives, others): (Vec<_>, Vec<_>) =
        siblings.iter().partition(|vertex| is_alternative(vertex));
    alternatives
        .into_iter()
        .flat_map(of)
        .unique()
        .chain(others.into_iter().flat_map(of))
        .collect()
}

fn is_alternative(vertex: &Vertex) -> bool {
    &*vertex.kind == "xor_slot"
}

impl Choice {
    fn of(vertex: &Vertex, preference: Preference, guards: &[(usize, u64)], depth: usize) -> Self {
        Self {
            preference,
            depth,
            count: vertex.count.clone(),
            kind: vertex.kind.clone(),
            vertex: vertex.index,
            total: None,
            balanced: vertex.balanced,
            guards: guards.to_vec(),
        }
    }
}

fn collect(
    siblings: &[Vertex],
    depth: usize,
    guards: &[(usize, u64)],
    choices: &mut Vec<Choice>,
) -> Result<()> {
    let alternatives: Vec<_> = siblings
        .iter()
        .filter(|vertex| is_alternative(vertex))
        .collect();
    if let Some(first) = alternatives.first() {
        let count = Count::OneOf((0..alternatives.len() as u32).collect());
        choices.push(Choice {
            count,
            ..Choice::of(first, Preference::First, guards, depth)
        });
    }
    for vertex in siblings {
        let mut guards = guards.to_vec();
        let position = alternatives
            .iter()
            .position(|other| other.index == vertex.index);
        guards.extend(position.map(|at| (alternatives[0].index, at as u64)));
        if vertex.count.fixed().is_none() {
            choices.push(Choice::of(vertex, Preference::Largest, &guards, depth));
        }
        collect(&vertex.with, depth + 1, &guards, choices)?;
        collect_parents(vertex, depth, &guards, choices)?;
    }
    Ok(())
}

fn collect_parents(
    vertex: &Vertex,
    depth: usize,
    guards: &[(usize, u64)],
    choices: &mut Vec<Choice>,
) -> Result<()> {
    let chain = || std::iter::successors(Some(vertex), |link| link.across.as_deref());
    if chain().filter(|link| link.balanced).count() > 1 {
        refuse!("two parents of one `across` are balanced"; "keep `balanced` on one");
    }
    for (depth, (child, parent)) in (depth + 1..).zip(chain().tuple_windows()) {
        let is_range_of_nodes = |inner: &Vertex| inner.is_node() && inner.count.fixed().is_none();
        if is_alternative(parent)
            || parent
                .with
                .iter()
                .flat_map(Vertex::walk)
                .any(is_range_of_nodes)
        {
            refuse!("an `across` parent is an xor_slot, or has a range of nodes in its `with`"; "put the range on the parent itself");
        }
        if parent.count.fixed().is_none() {
            let total = Some((child.index, child.count.clone()));
            choices.push(Choice {
                total,
                ..Choice::of(parent, Preference::Parents, guards, depth)
            });
        }
        collect(&parent.with, depth + 1, guards, choices)?;
    }
    Ok(())
}

/// The least and the most of the values that are left to a choice.
pub type Span = (u64, u64);

/// What is left of each choice. Alternatives are taken at the least position.
#[derive(Clone, Copy)]
pub(super) struct Settled<'a> {
    pub choices: &'a [Choice],
    pub spans: &'a [Span],
}

impl Settled<'_> {
    pub fn span(self, vertex: usize, alternative: bool) -> Option<Span> {
        let at = self.choices.iter().position(|choice| {
            choice.vertex == vertex && (choice.preference == Preference::First) == alternative
        })?;
        self.spans.get(at).copied()
    }

    /// The tree with the chosen alternatives and what is left of every count.
    pub fn tree(self, siblings: &[Vertex]) -> Vec<Vertex> {
        let mut alternatives = siblings
            .iter()
            .filter(|vertex| is_alternative(vertex))
            .peekable();
        let position = alternatives
            .peek()
            .and_then(|first| self.span(first.index, true));
        let chosen = position
            .and_then(|(position, _)| alternatives.nth(position as usize))
            .map(|vertex| vertex.index);
        siblings
            .iter()
            .filter(|vertex| !is_alternative(vertex) || Some(vertex.index) == chosen)
            .map(|vertex| self.vertex(vertex))
            .collect()
    }

    fn vertex(self, vertex: &Vertex) -> Vertex {
        Vertex {
            kind: if is_alternative(vertex) {
                "slot".into()
            } else {
                vertex.kind.clone()
            },
            count: self
                .span(vertex.index, false)
                .map_or(Count::Fixed(vertex.count.least()), |(least, most)| {
                    Count::between(least, most)
                }),
            unit: vertex.unit.clone(),
            label: vertex.label.clone(),
            with: self.tree(&vertex.with),
            across: vertex
                .across
                .as_ref()
                .map(|parent| Box::new(self.vertex(parent))),
            ..*vertex
        }
    }
}

pub(super) fn spans_of(values: &[u64]) -> Vec<Span> {
    values.iter().map(|&value| (value, value)).collect()
}

impl Request {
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

    /// The same request with each range held at its least value.
    pub fn with_least_ranges(&self) -> Self {
        let mut request = self.clone();
        for choice in &mut request.choices {
            if choice.preference == Preference::Largest {
                choice.count = Count::Fixed(choice.count.least());
            }
        }
        request
    }

    /// Every value of every choice.
    pub fn spans(&self) -> Vec<Span> {
        self.choices
            .iter()
            .map(|choice| (choice.count.least(), choice.count.most()))
            .collect()
    }

    /// [`Self::spans`] for each way to take its `xor_slot`s; `None` if those are above the limit.
    pub fn alternatives(&self) -> Option<Vec<Vec<Span>>> {
        let mut ways = vec![self.spans()];
        let is_xor = |(_, choice): &(usize, &Choice)| choice.preference == Preference::First;
        for (at, choice) in self.choices.iter().enumerate().take_while(is_xor) {
            for spans in std::mem::take(&mut ways) {
                let last = if self.is_active(choice, &spans) {
                    spans[at].1
                } else {
                    0
                };
                ways.extend((0..=last).map(|position| {
                    [&spans[..at], &[(position, position)], &spans[at + 1..]].concat()
                }));
            }
            if ways.len() > limits::ALTERNATIVES {
                return None;
            }
        }
        Some(ways)
    }

    pub(super) fn settled<'a>(&'a self, spans: &'a [Span]) -> Settled<'a> {
        Settled {
            choices: &self.choices,
            spans,
        }
    }

    /// Whether a choice lies within the alternatives that `spans` take.
    pub fn is_active(&self, choice: &Choice, spans: &[Span]) -> bool {
        let taken = |first| {
            self.settled(spans)
                .span(first, true)
                .map(|(least, _)| least)
        };
        choice
            .guards
            .iter()
            .all(|&(first, position)| taken(first) == Some(position))
    }

    /// The total that these `across` parents share.
    pub fn total_for(&self, parents: &Choice, spans: &[Span]) -> Option<Span> {
        let (vertex, count) = parents.total.as_ref()?;
        Some(
            self.settled(spans)
                .span(*vertex, false)
                .unwrap_or((count.least(), count.least())),
        )
    }

    /// `resources` with every count resolved to an integer.
    pub fn resolved(&self, values: &[u64]) -> Vec<Vertex> {
        self.settled(&spans_of(values)).tree(&self.resources)
    }
}
