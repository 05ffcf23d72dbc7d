//! Rewrites `across` as plain `with`: 100 cores across 4 nodes are 4 nodes with 25 cores.
//!
//! A balanced parent becomes two variants of one vertex, whose shares differ by one.
//! Where counts are still ranges, the result is no harder to place than any of their values.

use super::Vertex;
use crate::machine::Machine;
use crate::syntax::Count;

/// Whether shares that are not whole make the tree invalid or are rounded down.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shares {
    Whole,
    RoundedDown,
}

#[derive(Clone, Copy)]
struct Expansion<'a> {
    machine: &'a Machine,
    shares: Shares,
    in_slot: bool,
}

/// The tree without `across`; `None` if some total does not divide among its parents.
pub(crate) fn expand(
    siblings: Vec<Vertex>,
    machine: &Machine,
    shares: Shares,
) -> Option<Vec<Vertex>> {
    Expansion {
        machine,
        shares,
        in_slot: false,
    }
    .siblings(siblings)
}

impl Expansion<'_> {
    fn siblings(self, siblings: Vec<Vertex>) -> Option<Vec<Vertex>> {
        let mut plain = Vec::with_capacity(siblings.len());
        for mut vertex in siblings {
            let inner = Self {
                in_slot: self.in_slot || vertex.is_slot() || vertex.across.is_some(),
                ..self
            };
            vertex.with = inner.siblings(vertex.with)?;
            let mut next = vertex.across.take();
            let mut variants = vec![vertex];
            while let Some(mut parent) = next.filter(|parent| !self.leaves_out(parent, &variants)) {
                next = parent.across.take();
                parent.with = inner.siblings(parent.with)?;
                variants = self.spread(&variants, *parent)?;
            }
            plain.extend(variants);
        }
        Some(plain)
    }

    /// The fewest of a wide range of parents, each with the smallest share, would lose most of the
    /// total. The total without any parents keeps it, unless that gives a vertex another meaning.
    fn leaves_out(self, parent: &Vertex, variants: &[Vertex]) -> bool {
        let depends_on_place =
            |vertex: &Vertex| vertex.is_storage() || self.machine.kind(&vertex.kind).in_groups;
        parent.count.most() > 2 * parent.count.least()
            && !self.in_slot
            && !variants
                .iter()
                .chain([parent])
                .flat_map(Vertex::walk)
                .any(depends_on_place)
    }

    /// Deals out the instances of `variants` among the instances of `parent`.
    fn spread(self, variants: &[Vertex], mut parent: Vertex) -> Option<Vec<Vertex>> {
        let child_level = level(variants.first()?, self.machine);
        let (_, [within, most_within]) = holder(&mut parent, child_level, self.machine);
        let total: u64 = variants.iter().map(|variant| variant.count.least()).sum();
        let most: u64 = variants.iter().map(|variant| variant.count.most()).sum();
        let holders = parent.count.least().checked_mul(within)?;
        let most_holders = parent.count.most().saturating_mul(most_within);
        let step = if parent.balanced { within } else { holders };
        if holders == most_holders && total >= holders && total.is_multiple_of(step) {
            return self.deal(variants, &parent, within, most - total);
        }
        let is_settled = holders == most_holders && total == most;
        if self.shares == Shares::Whole && (is_settled || most < holders) {
            return None;
        }
        let (low, high) = ((total / most_holders).max(1), total.div_ceil(most_holders));
        let smallest = variants.last()?;
        let holding = |parents: Count, share: u64| {
            let (mut copy, most) = (
                Vertex {
                    count: parents,
                    ..parent.clone()
                },
                if is_settled { share } else { most },
            );
            let share = Vertex {
                count: Count::between(share, most),
                ..smallest.clone()
            };
            holder(&mut copy, child_level, self.machine)
                .0
                .with
                .push(share);
            copy
        };
        let (fewest, parents) = (parent.count.least(), parent.count.clone());
        Some(match self.shares {
            Shares::RoundedDown => vec![holding(parents, low)],
            // Of balanced parents, only one is sure to have the larger share.
            Shares::Whole if parent.balanced && fewest > 1 && low < high => {
                vec![
                    holding(Count::Fixed(1), high),
                    holding(Count::between(fewest - 1, parents.most() - 1), low),
                ]
            }
            Shares::Whole => vec![holding(parents, high)],
        })
    }

    /// Instances go round the parents in turn, so each variant's shares differ by one at most.
    ///
    /// Each parent has `within` holders, and the total may yet grow by `more`.
    fn deal(
        self,
        variants: &[Vertex],
        parent: &Vertex,
        within: u64,
        more: u64,
    ) -> Option<Vec<Vertex>> {
        let (parents, child_level) = (parent.count.least(), level(&variants[0], self.machine));
        let mut ends = vec![0];
        for variant in variants {
            if !variant.count.least().is_multiple_of(within) && more == 0 {
                return None;
            }
            ends.push(ends[ends.len() - 1] + variant.count.least() / within);
        }
        let mut cuts: Vec<u64> = ends
            .iter()
            .map(|end| end % parents)
            .chain([parents])
            .collect();
        cuts.sort_unstable();
        cuts.dedup();
        let dealt = |end: u64, position: u64| end / parents + u64::from(position < end % parents);
        let variant_of = |run: &[u64]| {
            let mut copy = Vertex {
                count: Count::Fixed(run[1] - run[0]),
                ..parent.clone()
            };
            let (holder, _) = holder(&mut copy, child_level, self.machine);
            for (variant, ends) in variants.iter().zip(ends.windows(2)) {
                let share = dealt(ends[1], run[0]) - dealt(ends[0], run[0]);
                if share > 0 {
                    let count = Count::between(share, share + more);
                    holder.with.push(Vertex {
                        count,
                        ..variant.clone()
                    });
                }
            }
            copy
        };
        Some(cuts.windows(2).map(variant_of).collect())
    }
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

/// Follows the parent's `with` down to the vertex that takes the share, with its fewest and most instances.
fn holder<'a>(
    parent: &'a mut Vertex,
    child_level: u8,
    machine: &Machine,
) -> (&'a mut Vertex, [u64; 2]) {
    if parent.is_node() {
        parent.exclusive.get_or_insert(false);
    }
    let is_above = |inner: &Vertex| level(inner, machine) < child_level;
    let Some(at) = parent.with.iter().position(is_above) else {
        return (parent, [1, 1]);
    };
    let count = parent.with[at].count.clone();
    let (vertex, [fewest, most]) = holder(&mut parent.with[at], child_level, machine);
    (
        vertex,
        [
            fewest.saturating_mul(count.least()),
            most.saturating_mul(count.most()),
        ],
    )
}
