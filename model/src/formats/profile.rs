//! NnfStorageProfiles, and the breakdown of a directive under one, as nnf-sos does it.

use super::directive::Directive;
use super::servers::MGT_KEY;
use super::text_of;
use crate::demand::{Access, AllocationSet, FileSystem, Strategy};
use crate::error::refuse;
use crate::load::typed;
use crate::machine::{Lifetime, RABBIT_LABEL, Site, canonical_label};
use crate::syntax::Bytes;
use crate::{InputError, Result, limits};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The parts of a profile that decide sizes and placement.
#[derive(Debug, Clone, PartialEq)]
pub struct Profile {
    pub is_default: bool,
    /// By file system type or Lustre target.
    options: BTreeMap<&'static str, Options>,
    mdt_capacity: Bytes,
    mgt_capacity: Bytes,
    mgt: Mgt,
    exclusive_mdt: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Mgt {
    Combined,
    External,
    Standalone,
    Separate,
}

#[derive(Debug, Clone, PartialEq)]
struct Options {
    factor: f64,
    padding: Padding,
    placement: Placement,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Padding {
    Fixed(Bytes),
    Percent(f64),
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Placement {
    colocate_computes: bool,
    count: u64,
    scale: u64,
    #[serde(deserialize_with = "super::texts")]
    storage_labels: Vec<String>,
}

const METADATA_CAPACITY: Bytes = Bytes(5 << 30);

fn ratio(text: &str) -> Result<f64> {
    let number = text
        .trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| {
        InputError::new(
            format!("{text:?} is not a number"),
            "write a factor such as \"1.0\", or a padding such as 300MiB or 5%",
        )
    })
}

impl Options {
    fn read(section: &Value, factor: &Value) -> Result<Self> {
        let padding = text_of(&section["allocationPadding"]);
        let placement: Placement = typed::<Option<_>>(
            section,
            "see the NnfStorageProfile reference for this field",
        )?
        .unwrap_or_default();
        if placement.scale > 10 || placement.count > limits::ALLOCATIONS {
            refuse!("its scale or count is out of range"; "use a scale from 1 to 10, and a count of at most {}", limits::ALLOCATIONS);
        }
        Ok(Self {
            factor: Some(text_of(factor))
                .filter(|text| !text.is_empty())
                .map_or(Ok(1.0), |text| ratio(&text))?,
            padding: match padding.strip_suffix('%') {
                Some(percent) => Padding::Percent(ratio(percent)?),
                None if padding.is_empty() => Padding::Fixed(Bytes::ZERO),
                None => Padding::Fixed(padding.parse()?),
            },
            placement,
        })
    }

    /// In floating point and truncated, to match nnf-sos to the byte.
    fn scaled_and_padded(&self, capacity: Bytes) -> Bytes {
        let scaled = Bytes((capacity.0 as f64 * self.factor) as u64);
        scaled
            + match self.padding {
                Padding::Fixed(padding) => padding,
                Padding::Percent(percent) => Bytes((percent * 0.01 * scaled.0 as f64) as u64),
            }
    }
}

impl Profile {
    /// Reads a profile's `data`, in the present layout or the one before v1alpha10.
    pub(crate) fn read(data: &Value) -> Result<Self> {
        let lustre = &data["lustreStorage"];
        let either = |section: &str, key: &str, old_key: &str| {
            Some(&lustre[section][key])
                .filter(|value| !value.is_null())
                .unwrap_or(&lustre[old_key])
        };
        let mut options = BTreeMap::new();
        for (label, key) in [
            ("xfs", "xfsStorage"),
            ("gfs2", "gfs2Storage"),
            ("raw", "rawStorage"),
        ] {
            options.insert(
                label,
                Options::read(&data[key], &data[key]["capacityScalingFactor"])
                    .map_err(|e| e.at(key))?,
            );
        }
        for (label, key) in [
            ("ost", "ostOptions"),
            ("mdt", "mdtOptions"),
            ("mgt", "mgtOptions"),
            ("mgtmdt", "mgtMdtOptions"),
        ] {
            let factor = if label == "ost" {
                either(key, "capacityScalingFactor", "capacityScalingFactor")
            } else {
                &Value::Null
            };
            options.insert(
                label,
                Options::read(&lustre[key], factor)
                    .map_err(|e| e.at(format!("lustreStorage.{key}")))?,
            );
        }
        let capacity =
            |section: &str, old_key: &str| match text_of(either(section, "capacity", old_key))
                .as_str()
            {
                "" => Ok(METADATA_CAPACITY),
                text => text
                    .parse()
                    .map_err(|e: InputError| e.at(format!("lustreStorage.{section}.capacity"))),
            };
        let is_set = |key: &str| !text_of(either("mgtOptions", key, key)).is_empty();
        Ok(Self {
            is_default: data["default"] == true,
            mdt_capacity: capacity("mdtOptions", "capacityMdt")?,
            mgt_capacity: capacity("mgtOptions", "capacityMgt")?,
            exclusive_mdt: either("mdtOptions", "exclusive", "exclusiveMdt") == true,
            mgt: match () {
                () if lustre["combinedMgtMdt"] == true => Mgt::Combined,
                () if is_set("externalMgs") => Mgt::External,
                () if is_set("standaloneMgtPoolName") => Mgt::Standalone,
                () => Mgt::Separate,
            },
            options,
        })
    }

    /// `default` has the figures of nnf-sos's example; `external-mgs` is the same without an MGT.
    fn built_in(name: &str) -> Option<Self> {
        let mgt = [("default", Mgt::Combined), ("external-mgs", Mgt::External)]
            .into_iter()
            .find(|(known, _)| *known == name)?
            .1;
        let options = |padding, placement| Options {
            factor: 1.0,
            padding: Padding::Fixed(Bytes(padding)),
            placement,
        };
        let block =
            ["xfs", "gfs2", "raw"].map(|label| (label, options(300 << 20, Placement::default())));
        let metadata = ["mdt", "mgt", "mgtmdt"].map(|label| {
            (
                label,
                options(
                    0,
                    Placement {
                        count: 1,
                        ..Placement::default()
                    },
                ),
            )
        });
        let ost = (
            "ost",
            options(
                0,
                Placement {
                    colocate_computes: true,
                    scale: 5,
                    ..Placement::default()
                },
            ),
        );
        let options = block.into_iter().chain(metadata).chain([ost]).collect();
        Some(Self {
            is_default: false,
            options,
            mdt_capacity: METADATA_CAPACITY,
            mgt_capacity: METADATA_CAPACITY,
            mgt,
            exclusive_mdt: false,
        })
    }

    /// The profile that a directive gets, and words that say which it is.
    fn find(site: &Site, named: Option<&str>) -> Result<(Self, String)> {
        let defaults: Vec<_> = site
            .profiles
            .iter()
            .filter(|(_, profile)| profile.is_default)
            .map(|(name, _)| name.as_str())
            .collect();
        if named.is_none() && defaults.len() > 1 {
            refuse!("the site has several default profiles: {}", defaults.join(", "); "add profile=NAME, or leave one default");
        }
        let chosen = named.or(defaults.first().copied());
        if let Some((name, profile)) = chosen.and_then(|name| site.profiles.get_key_value(name)) {
            return Ok((profile.clone(), format!("the site's profile {name}")));
        }
        let name = chosen.unwrap_or("default");
        let Some(profile) = Self::built_in(name) else {
            let known = site
                .profiles
                .keys()
                .map(String::as_str)
                .chain(["default", "external-mgs"])
                .unique()
                .join(", ");
            refuse!("there is no profile named {name}"; "use one of {known}, or add the NnfStorageProfile with --cluster");
        };
        Ok((profile, format!("the built-in profile {name}")))
    }

    fn set(
        &self,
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
        } = &self.options[label].placement;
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
                self.options[label].scaled_and_padded(capacity),
            )
        }
    }
}

/// Breaks down a `jobdw` or `create_persistent` directive. Its Servers is called `name`.
pub fn break_down(directive: &Directive, site: &Site, name: &str) -> Result<FileSystem> {
    let (profile, which) = Profile::find(site, directive.get("profile"))?;
    let persistent = directive.command == "create_persistent";
    let set = |label, capacity, key| profile.set(label, capacity, key, !persistent);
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
