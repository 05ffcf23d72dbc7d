//! What fits within one node, and which cores it gets.
//!
//! Once each socket that a need names is pinned to one of the node's, demands nest as the domains
//! do. They then fit exactly if no domain is asked for more than it has free.

use itertools::Itertools;
use std::cmp::Reverse;
use std::sync::Arc;
use warren_model::demand::{DomainNeed, Inside};
use warren_model::machine::{Hardware, Share};
use warren_model::plan::Grant;
use warren_model::syntax::gcd;

/// So many instances of one need, for one job.
#[derive(Clone, Copy)]
pub struct Want<'a> {
    pub inside: &'a Inside,
    pub times: u64,
    pub job: usize,
}

/// The resource types that some needs take, and whether they name domains.
#[derive(Default)]
pub struct Lens {
    kinds: Vec<Arc<str>>,
    sees_domains: bool,
    /// For each type, the largest unit that its amounts share.
    units: Vec<u64>,
}

/// What those needs can tell of a node's free part.
#[derive(Debug, Clone, Default)]
pub struct Room {
    /// For each domain and type, what is free beneath it.
    amounts: Vec<u64>,
    /// For each domain, whether all of it is free.
    whole: Vec<bool>,
}

impl Room {
    /// All that tells it from another of the same lens and hardware.
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.amounts
            .iter()
            .copied()
            .chain(self.whole.iter().map(|&whole| whole.into()))
    }
}

impl Lens {
    pub fn of<'a>(insides: impl Iterator<Item = &'a Inside>) -> Self {
        let mut lens = Self::default();
        insides.for_each(|inside| lens.add(inside));
        lens
    }

    fn add(&mut self, inside: &Inside) {
        for take in &inside.takes {
            match self.kinds.iter().position(|kind| *kind == take.kind) {
                Some(kind) => self.units[kind] = gcd(self.units[kind], take.amount),
                None => {
                    self.kinds.push(take.kind.clone());
                    self.units.push(take.amount);
                }
            }
        }
        self.sees_domains |= !inside.domains.is_empty();
        inside
            .domains
            .iter()
            .for_each(|need| self.add(&need.inside));
    }

    /// The room in a node of which `held` is taken. `all` is the whole node.
    pub fn room(&self, hardware: &Hardware, all: &Share, held: Option<&Share>) -> Room {
        let domains = if self.sees_domains {
            hardware.domains.len()
        } else {
            1
        };
        let mut room = Room::default();
        for domain in 0..domains {
            let taken = |kind: &str| held.map_or(0, |held| hardware.amount(held, domain, kind));
            room.amounts.extend(self.kinds.iter().map(|kind| {
                hardware
                    .amount(all, domain, kind)
                    .saturating_sub(taken(kind))
            }));
            if self.sees_domains {
                let kinds = ["core", "gpu"]
                    .into_iter()
                    .chain(hardware.pools.iter().map(|pool| &*pool.kind));
                room.whole.push(kinds.map(taken).all(|amount| amount == 0));
            }
        }
        room
    }

    /// Whether it sees no more of a node than how many cores and GPUs are free.
    pub fn sees_only_processors(&self) -> bool {
        !self.sees_domains
            && self
                .kinds
                .iter()
                .all(|kind| matches!(&**kind, "core" | "gpu"))
    }

    /// Leaves out what is of no use to needs that take at most these amounts, so that more nodes are alike.
    pub fn trim(&self, room: &mut Room, most: &[u64]) {
        // A domain that is taken whole costs what it has, which need not be a number of units.
        if !self.sees_domains {
            for ((free, &unit), &most) in room.amounts.iter_mut().zip(&self.units).zip(most) {
                *free = most.min(*free - *free % unit.max(1));
            }
        }
    }

    pub fn fits(&self, hardware: &Hardware, room: &Room, wants: &[Want<'_>]) -> bool {
        self.pin(hardware, room, wants).is_some()
    }

    /// What the node as a whole has left of each type beside these wants, if they fit.
    pub fn spare(&self, hardware: &Hardware, room: &Room, wants: &[Want<'_>]) -> Option<Vec<u64>> {
        let (_, mut left) = self.pin(hardware, room, wants)?;
        left.truncate(self.kinds.len());
        Some(left)
    }

    /// Whether that is the same wherever the wants are pinned, as it is where like domains are equal.
    pub fn has_one_spare(&self, hardware: &Hardware, room: &Room) -> bool {
        let kinds = self.kinds.len();
        let whole = room.whole.iter().positions(|&whole| whole);
        let amounts = whole.map(|domain| {
            (
                &hardware.domains[domain].kind,
                &room.amounts[domain * kinds..][..kinds],
            )
        });
        amounts.unique().map(|(kind, _)| kind).all_unique()
    }

    /// What a need takes of each type.
    pub fn amounts(&self, inside: &Inside) -> Vec<u64> {
        let totals = inside.totals();
        self.kinds
            .iter()
            .map(|kind| totals.get(kind).copied().unwrap_or(0))
            .collect()
    }

    fn pin<'a>(
        &self,
        hardware: &Hardware,
        room: &Room,
        wants: &[Want<'a>],
    ) -> Option<(Vec<Pin<'a>>, Vec<u64>)> {
        let mut search = Pinning {
            lens: self,
            hardware,
            room,
            wants,
            left: room.amounts.clone(),
            pins: Vec::new(),
        };
        let mut open = Vec::new();
        for (want, &Want { inside, times, .. }) in
            wants.iter().enumerate().filter(|(_, want)| want.times > 0)
        {
            search.enter(
                Pin {
                    want,
                    domain: 0,
                    need: None,
                    inside,
                    times,
                },
                &mut open,
            )?;
        }
        search.settle(open).then_some((search.pins, search.left))
    }

    /// The lowest free cores, GPUs and pools for each want, if they fit.
    pub fn grant(
        &self,
        hardware: &Hardware,
        held: Option<&Share>,
        wants: &[Want<'_>],
    ) -> Option<Vec<Grant>> {
        let all = hardware.all_of(0);
        let (mut pins, _) = self.pin(hardware, &self.room(hardware, &all, held), wants)?;
        let mut free = held.map_or(all.clone(), |held| all.without(held));
        let mut grants = vec![Grant::default(); wants.len()];
        // Inner domains go first, since an outer one can draw on any of them.
        pins.sort_by_key(|pin| Reverse(pin.domain));
        for pin in pins {
            let takes = pin
                .inside
                .takes
                .iter()
                .map(|take| (take.slot, Some((&*take.kind, take.amount * pin.times))));
            for (slot, take) in takes.chain(
                pin.need
                    .filter(|need| need.exclusive)
                    .map(|need| (need.slot, None)),
            ) {
                let within = free.without(&all.without(&hardware.all_of(pin.domain)));
                let part = take.map_or(within.clone(), |(kind, amount)| {
                    portion(hardware, &within, kind, amount)
                });
                free = free.without(&part);
                grants[pin.want].share.add(&part);
                grants[pin.want].slots.extend(slot.map(|slot| (slot, part)));
            }
        }
        Some(grants)
    }
}

fn portion(hardware: &Hardware, from: &Share, kind: &str, mut amount: u64) -> Share {
    let mut part = Share::default();
    match kind {
        "core" => part.cores = from.cores.lowest(amount),
        "gpu" => part.gpus = from.gpus.lowest(amount),
        _ => {
            for (pool, &free) in from
                .pools
                .iter()
                .enumerate()
                .filter(|(pool, _)| *hardware.pools[*pool].kind == *kind)
            {
                part.add_pool(pool, free.min(amount));
                amount -= free.min(amount);
            }
        }
    }
    part
}

/// A want, or one instance of a domain that it names, on a domain of the node.
#[derive(Clone, Copy)]
struct Pin<'a> {
    want: usize,
    domain: usize,
    need: Option<&'a DomainNeed>,
    inside: &'a Inside,
    times: u64,
}

/// Instances of a domain need that are still to be pinned, beneath `within` and from `first` on.
#[derive(Clone, Copy)]
struct Open<'a> {
    want: usize,
    need: &'a DomainNeed,
    within: usize,
    first: usize,
    count: u64,
}

struct Pinning<'a, 'b> {
    lens: &'b Lens,
    hardware: &'b Hardware,
    room: &'b Room,
    wants: &'b [Want<'a>],
    left: Vec<u64>,
    pins: Vec<Pin<'a>>,
}

impl<'a> Pinning<'a, '_> {
    fn is_fenced(&self, domain: usize) -> bool {
        self.pins
            .iter()
            .any(|pin| pin.domain == domain && pin.need.is_some_and(|need| need.exclusive))
    }

    /// Charges a domain and those around it, up to one that was charged whole.
    fn charge(&mut self, domain: usize, kind: usize, amount: u64) -> Option<()> {
        for around in self.hardware.lineage(domain) {
            let left = &mut self.left[around * self.lens.kinds.len() + kind];
            *left = left.checked_sub(amount)?;
            if self.is_fenced(around) {
                break;
            }
        }
        Some(())
    }

    fn enter(&mut self, pin: Pin<'a>, open: &mut Vec<Open<'a>>) -> Option<()> {
        let kinds = &self.lens.kinds;
        if pin.need.is_some_and(|need| need.exclusive)
            && let Some(parent) = self.hardware.domains[pin.domain].parent
        {
            (0..kinds.len()).try_for_each(|kind| {
                self.charge(
                    parent,
                    kind,
                    self.room.amounts[pin.domain * kinds.len() + kind],
                )
            })?;
        }
        self.pins.push(pin);
        for take in &pin.inside.takes {
            self.charge(
                pin.domain,
                kinds.iter().position(|kind| *kind == take.kind)?,
                take.amount.checked_mul(pin.times)?,
            )?;
        }
        let nested = pin.inside.domains.iter();
        open.extend(nested.map(|need| Open {
            want: pin.want,
            need,
            within: pin.domain,
            first: pin.domain + 1,
            count: need.count.saturating_mul(pin.times),
        }));
        Some(())
    }

    fn may_take(&self, open: &Open<'a>, domain: usize) -> bool {
        let hardware = self.hardware;
        let is_twin = |pin: &Pin<'_>| {
            pin.domain == domain
                && self.wants[pin.want].job == self.wants[open.want].job
                && pin.need.is_some_and(|need| need.family == open.need.family)
        };
        hardware.domains[domain].kind == open.need.kind
            && hardware.contains(open.within, domain)
            && !self.pins.iter().any(is_twin)
            && hardware
                .lineage(domain)
                .all(|around| !self.is_fenced(around) || hardware.contains(around, open.within))
            && (!open.need.exclusive
                || (self.room.whole[domain]
                    && self
                        .pins
                        .iter()
                        .all(|pin| !hardware.contains(domain, pin.domain))))
    }

    /// Whether two domains without children are interchangeable from here on.
    fn are_alike(&self, a: usize, b: usize) -> bool {
        let (domains, kinds) = (&self.hardware.domains, self.lens.kinds.len());
        domains[a].parent == domains[b].parent
            && self.room.whole[a] == self.room.whole[b]
            && self.left[a * kinds..][..kinds] == self.left[b * kinds..][..kinds]
            && self
                .pins
                .iter()
                .all(|pin| pin.domain != a && pin.domain != b)
            && domains
                .iter()
                .all(|domain| domain.parent != Some(a) && domain.parent != Some(b))
    }

    fn settle(&mut self, mut open: Vec<Open<'a>>) -> bool {
        let Some(next) = open.pop() else { return true };
        let candidates: Vec<usize> = (next.first..self.hardware.domains.len())
            .filter(|&domain| self.may_take(&next, domain))
            .collect();
        let mut failed: Option<usize> = None;
        for (tried, &domain) in candidates.iter().enumerate() {
            if ((candidates.len() - tried) as u64) < next.count {
                break;
            }
            if failed.is_some_and(|other| self.are_alike(other, domain)) {
                continue;
            }
            let (left, pins, mut rest) = (self.left.clone(), self.pins.len(), open.clone());
            rest.extend((next.count > 1).then_some(Open {
                first: domain + 1,
                count: next.count - 1,
                ..next
            }));
            let pin = Pin {
                want: next.want,
                domain,
                need: Some(next.need),
                inside: &next.need.inside,
                times: 1,
            };
            if self.enter(pin, &mut rest).is_some() && self.settle(rest) {
                return true;
            }
            self.left = left;
            self.pins.truncate(pins);
            failed = Some(domain);
        }
        false
    }
}
