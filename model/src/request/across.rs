//! Rewrites `across` as plain `with`: 100 cores across 4 nodes are 4 nodes with 25 cores.
//!
//! A balanced parent becomes two variants of one vertex, whose shares differ by one.

use super::Vertex;
use crate::machine::Machine;
use crate::syntax::Count;

/// Whether shares that are not whole make the tree invalid or are rounded down.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shares {
    Whole,
    RoundedDown,
}

/// The tree without `across`; `None` if some total does not divide among its parents.
pub(crate) fn expand(
    siblings: Vec<Vertex>,
    machine: &Machine,
    shares: Shares,
) -> Option<Vec<Vertex>> {
    let mut plain = Vec::with_capacity(siblings.len());
    for mut vertex in siblings {
        vertex.with = expand(vertex.with, machine, shares)?;
        let mut next = vertex.across.take();
        let mut variants = vec![vertex];
        while let Some(mut parent) = next {
            next = parent.across.take();
            parent.with = expand(parent.with, machine, shares)?;
            variants = spread(&variants, *parent, machine, shares)?;
        }
        plain.extend(variants);
    }
    Some(plain)
}

/// How far down the containment tree a type lies. Slots fit at any level.
fn level(vertex: &Vertex, machine: &Machine) -> u8 {
    let kind = machine.kind(&vertex.kind);
    match () {
        () if vertex.is_slot() => vertex
            .with
            .iter()
            .map(|child| level(child, machine))
            .min()
            .unwrap_or(0),
        () if kind.is_group => 0,
        () if vertex.is_node() => 1,
        () if kind.is_domain => 2,
        () => 3,
    }
}

/// Follows the parent's `with` down to the vertex that takes the share, and counts its instances.
fn holder<'a>(parent: &'a mut Vertex, child_level: u8, machine: &Machine) -> (&'a mut Vertex, u64) {
    if parent.is_node() {
        parent.exclusive.get_or_insert(false);
    }
    match parent
        .with
        .iter()
        .position(|inner| level(inner, machine) < child_level)
    {
        Some(at) => {
            let count = parent.with[at].count.least();
            let (vertex, instances) = holder(&mut parent.with[at], child_level, machine);
            (vertex, instances.saturating_mul(count))
        }
        None => (parent, 1),
    }
}

/// Deals out the instances of `variants` among the instances of `parent`.
fn spread(
    variants: &[Vertex],
    mut parent: Vertex,
    machine: &Machine,
    shares: Shares,
) -> Option<Vec<Vertex>> {
    let child_level = level(variants.first()?, machine);
    let (parents, within) = (
        parent.count.least(),
        holder(&mut parent, child_level, machine).1,
    );
    let holders = parents.checked_mul(within)?;
    let total: u64 = variants.iter().map(|variant| variant.count.least()).sum();
    let uneven = !total.is_multiple_of(if parent.balanced { within } else { holders });
    if shares == Shares::Whole && (uneven || total < holders) {
        return None;
    }
    if !parent.balanced && uneven || total < holders {
        let share = Vertex {
            count: Count::Fixed((total / holders).max(1)),
            ..variants.last()?.clone()
        };
        holder(&mut parent, child_level, machine).0.with.push(share);
        return Some(vec![parent]);
    }
    // Instances go round the parents in turn, so each variant's shares differ by one at most.
    let counts = variants
        .iter()
        .map(|variant| variant.count.least() / within);
    let ends: Vec<u64> = counts
        .scan(0, |end, count| {
            *end += count;
            Some(*end)
        })
        .collect();
    if ends.last().is_some_and(|&dealt| dealt != total / within) {
        return None;
    }
    let mut cuts: Vec<u64> = ends
        .iter()
        .map(|end| end % parents)
        .chain([0, parents])
        .collect();
    cuts.sort_unstable();
    cuts.dedup();
    let dealt = |end: u64, position: u64| end / parents + u64::from(position < end % parents);
    let variant_of = |run: &[u64]| {
        let mut copy = Vertex {
            count: Count::Fixed(run[1] - run[0]),
            ..parent.clone()
        };
        let shares = variants
            .iter()
            .zip([0].iter().chain(&ends).zip(&ends))
            .map(|(variant, (&start, &end))| (variant, dealt(end, run[0]) - dealt(start, run[0])));
        let taken = shares
            .filter(|(_, share)| *share > 0)
            .map(|(variant, share)| Vertex {
                count: Count::Fixed(share),
                ..variant.clone()
            });
        holder(&mut copy, child_level, machine).0.with.extend(taken);
        copy
    };
    Some(cuts.windows(2).map(variant_of).collect())
}
