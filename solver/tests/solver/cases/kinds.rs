//! The kinds of job that only extras give, by which tests count their cases.

use super::site::Site;
use super::{Job, Tree};

type Kind = (&'static str, fn(&Site, &Job) -> bool);

pub const REFEREED: [Kind; 8] = [
    ("a mount", |_, job| job.mounts),
    ("create_persistent", |_, job| job.creates.is_some()),
    ("a drive", |site, job| {
        site.has_drives() && job.has(is_node_with_tier)
    }),
    ("a per-node tier", |_, job| {
        job.has_space(|space| space.is_per("per-node"))
    }),
    ("a tier without a vertex", |_, job| {
        job.has_space(|space| !space.has_vertex())
    }),
    ("chosen nodes", |_, job| job.on.is_some()),
    ("a queue", |site, job| {
        job.queue.or(site.default_queue).is_some()
    }),
    ("a maximum", |site, job| {
        site.maximum.is_some() && !job.sets().is_empty()
    }),
];

/// The referee does not know these, so only the laws cover them.
pub const UNREFEREED: [Kind; 5] = [
    ("storage nodes", |_, job| {
        job.has(|tree| matches!(tree, Tree::StorageNodes { .. }))
    }),
    ("a group's pool", |_, job| {
        job.has(|tree| matches!(tree, Tree::Licenses(_)))
    }),
    ("a per-workflow tier", |_, job| {
        job.has_space(|space| space.is_per("per-workflow"))
    }),
    ("a striped tier", |_, job| {
        job.has_space(|space| space.is_striped())
    }),
    ("a chain of balanced chassis", |_, job| {
        job.has(is_balanced_chain)
    }),
];

fn is_node_with_tier(tree: &Tree) -> bool {
    matches!(tree, Tree::Nodes { .. } | Tree::Slots { .. })
        && tree.space().is_some_and(|space| space.tier)
}

fn is_balanced_chain(tree: &Tree) -> bool {
    matches!(
        tree,
        Tree::CoresAcross {
            balanced_chassis: true,
            ..
        }
    )
}
