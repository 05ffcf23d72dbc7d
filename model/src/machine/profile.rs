//! NnfStorageProfiles.

use super::Site;
use crate::error::refuse;
use crate::syntax::{Bytes, text_of, typed};
use crate::{InputError, Result, limits};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// The parts of a profile that decide sizes and placement.
#[derive(Debug, Clone, PartialEq)]
pub struct Profile {
    pub is_default: bool,
    /// By file system type or Lustre target.
    pub(crate) options: BTreeMap<&'static str, Options>,
    pub(crate) mdt_capacity: Bytes,
    pub(crate) mgt_capacity: Bytes,
    pub(crate) mgt: Mgt,
    pub(crate) exclusive_mdt: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mgt {
    Combined,
    External,
    Standalone,
    Separate,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Options {
    factor: f64,
    padding: Padding,
    pub(crate) placement: Placement,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Padding {
    Fixed(Bytes),
    Percent(f64),
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Placement {
    pub(crate) colocate_computes: bool,
    pub(crate) count: u64,
    pub(crate) scale: u64,
    #[serde(deserialize_with = "crate::syntax::texts")]
    pub(crate) storage_labels: Vec<String>,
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
    pub(crate) fn scaled_and_padded(&self, capacity: Bytes) -> Bytes {
        let scaled = Bytes((capacity.0 as f64 * self.factor) as u64);
        scaled
            + match self.padding {
                Padding::Fixed(padding) => padding,
                Padding::Percent(percent) => Bytes((percent * 0.01 * scaled.0 as f64) as u64),
            }
    }
}

/// A value in a section of `lustreStorage`, or else under the key that it had before v1alpha10.
fn lustre_value<'a>(data: &'a Value, section: &str, key: &str, old_key: &str) -> &'a Value {
    match &data["lustreStorage"][section][key] {
        Value::Null => &data["lustreStorage"][old_key],
        value => value,
    }
}

fn read_options(data: &Value) -> Result<BTreeMap<&'static str, Options>> {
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
            lustre_value(data, key, "capacityScalingFactor", "capacityScalingFactor")
        } else {
            &Value::Null
        };
        options.insert(
            label,
            Options::read(&data["lustreStorage"][key], factor)
                .map_err(|e| e.at(format!("lustreStorage.{key}")))?,
        );
    }
    Ok(options)
}

impl Profile {
    /// Reads a profile's `data`, in the present layout or the one before v1alpha10.
    pub(crate) fn read(data: &Value) -> Result<Self> {
        let either =
            |section: &str, key: &str, old_key: &str| lustre_value(data, section, key, old_key);
        let options = read_options(data)?;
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
            mgt: if data["lustreStorage"]["combinedMgtMdt"] == true {
                Mgt::Combined
            } else if is_set("externalMgs") {
                Mgt::External
            } else if is_set("standaloneMgtPoolName") {
                Mgt::Standalone
            } else {
                Mgt::Separate
            },
            options,
        })
    }

    /// `default` has the figures of nnf-sos's example; `external-mgs` is the same without an MGT.
    fn built_in(name: &str) -> Option<&'static Self> {
        static ALL: LazyLock<[(&str, Profile); 2]> = LazyLock::new(|| {
            [("default", Mgt::Combined), ("external-mgs", Mgt::External)]
                .map(|(name, mgt)| (name, Profile::example(mgt)))
        });
        ALL.iter()
            .find(|(known, _)| *known == name)
            .map(|(_, profile)| profile)
    }

    fn example(mgt: Mgt) -> Self {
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
        Self {
            is_default: false,
            options,
            mdt_capacity: METADATA_CAPACITY,
            mgt_capacity: METADATA_CAPACITY,
            mgt,
            exclusive_mdt: false,
        }
    }

    /// The profile that a directive gets, and words that say which it is.
    pub(crate) fn find<'a>(site: &'a Site, named: Option<&str>) -> Result<(&'a Self, String)> {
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
            return Ok((profile, format!("the site's profile {name}")));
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
}
