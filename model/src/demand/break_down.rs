//! The breakdown of a directive under a profile, as nnf-sos does it.

use super::{Access, AllocationSet, FileSystem, Strategy};
use crate::Result;
use crate::error::refuse;
use crate::machine::profile::{Mgt, Placement, Profile};
use crate::machine::{Lifetime, MGT_KEY, RABBIT_LABEL, Site, canonical_label};
use crate::syntax::{Bytes, Directive};
use std::sync::Arc;

fn profiled_set(
    profile: &Profile,
    label: &str,
    capacity: Bytes,
    key: Option<&str>,
    with_compute: bool,
) -> AllocationSet {
    let Placement {
        colocate_computes,
        count,
        scale,
        storage_labels,
    } = &profile.options[label].placement;
    let strategy = match label {
        "xfs" | "gfs2" | "raw" => Strategy::PerCompute,
        "mgt" => Strategy::Single,
        _ => Strategy::Across {
            count: Some(*count).filter(|&count| count > 0),
            scale: if *scale == 0 { 10 } else { *scale },
            least: 1,
        },
    };
    AllocationSet {
        labels: storage_labels
            .iter()
            .map(|label| canonical_label(label))
            .chain([RABBIT_LABEL.into()])
            .collect(),
        keys: key.map(Arc::from).into_iter().collect(),
        access: if *colocate_computes && with_compute {
            Access::PreferLocal
        } else {
            Access::Network
        },
        ..AllocationSet::new(
            label,
            strategy,
            profile.options[label].scaled_and_padded(capacity),
        )
    }
}

/// Breaks down a `jobdw` or `create_persistent` directive. Its Servers is called `name`.
pub fn break_down(directive: &Directive, site: &Site, name: &str) -> Result<FileSystem> {
    let (profile, which) = Profile::find(site, directive.get("profile"))?;
    let persistent = directive.command == "create_persistent";
    let set = |label, capacity, key| profiled_set(profile, label, capacity, key, !persistent);
    let kind = directive.get("type").unwrap_or_default();
    let mdt_key = profile.exclusive_mdt.then_some("");
    let mdt = || set("mdt", profile.mdt_capacity, mdt_key);
    let mgt = || set("mgt", profile.mgt_capacity, Some(MGT_KEY));
    let sets = match (kind, profile.mgt, directive.capacity()) {
        ("lustre", Mgt::Standalone, None) if persistent => vec![mgt()],
        ("lustre", Mgt::Standalone, _) => {
            refuse!("{which} makes a standalone MGT"; "use it only with create_persistent, without a capacity")
        }
        (_, _, None) => {
            refuse!("{} needs a capacity", directive.name(); "add capacity=..., such as capacity=1TiB")
        }
        ("lustre", Mgt::Combined, Some(bytes)) => {
            vec![
                set("ost", bytes, None),
                set("mgtmdt", profile.mdt_capacity, mdt_key.or(Some(MGT_KEY))),
            ]
        }
        ("lustre", Mgt::External, Some(bytes)) => vec![set("ost", bytes, None), mdt()],
        ("lustre", Mgt::Separate, Some(bytes)) => vec![set("ost", bytes, None), mdt(), mgt()],
        (_, _, Some(bytes)) => vec![set(kind, bytes, None)],
    };
    Ok(FileSystem {
        lifetime: if persistent {
            Lifetime::Persistent
        } else {
            Lifetime::Job
        },
        directive: Some(Arc::new(directive.clone())),
        profile: Some(which.into()),
        ..FileSystem::new(name, sets)
    })
}
