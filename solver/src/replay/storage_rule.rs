//! Storage for the jobs of a trace that records none.

use std::ops::RangeInclusive;
use std::str::FromStr;
use warren_model::{Bytes, InputError, Result};

/// A share of the jobs, and the storage that each of them asks for.
#[derive(Debug, Clone, PartialEq)]
pub struct StorageRule {
    pub(super) share: f64,
    /// File system types, or else `preset` is set.
    types: Vec<String>,
    gib: RangeInclusive<u64>,
    per_node: bool,
    profile: Option<String>,
    preset: Option<String>,
}

impl FromStr for StorageRule {
    type Err = InputError;

    /// `share=0.3,type=lustre,per-node=64GiB-800GiB`, with `total=` for a size in all, or `dw=` for a preset or directive.
    fn from_str(text: &str) -> Result<Self> {
        let bad = |problem: String| {
            InputError::new(
                problem,
                "write share=0.3,type=lustre,per-node=64GiB-800GiB; or total=SIZE, profile=NAME, dw=PRESET",
            )
        };
        let mut rule = Self {
            share: 1.0,
            types: Vec::new(),
            gib: 0..=0,
            per_node: true,
            profile: None,
            preset: None,
        };
        for item in text.split(',').map(str::trim) {
            match item
                .split_once('=')
                .map(|(key, value)| (key.trim().to_lowercase(), value.trim()))
                .as_ref()
                .map(|(key, value)| (key.as_str(), *value))
            {
                Some(("share", value)) => {
                    let share = value.strip_suffix('%').map_or(value.parse(), |percent| {
                        percent.parse().map(|percent: f64| percent / 100.0)
                    });
                    rule.share = share
                        .ok()
                        .filter(|share| (0.0..=1.0).contains(share))
                        .ok_or_else(|| bad(format!("the share {value} is not from 0 to 1")))?;
                }
                Some(("type", value)) => {
                    rule.types = value.split('+').map(str::to_lowercase).collect()
                }
                Some((key @ ("per-node" | "total"), value)) => {
                    let (least, most) = value.split_once('-').unwrap_or((value, value));
                    let (least, most) = (least.parse::<Bytes>()?, most.parse::<Bytes>()?);
                    if least.0 < 1 << 20 || most < least {
                        return Err(bad(format!(
                            "{value} is not a size or an ascending range of sizes, each with its unit"
                        )));
                    }
                    (rule.gib, rule.per_node) = (
                        least.pieces(Bytes::GIB)..=most.pieces(Bytes::GIB),
                        key == "per-node",
                    );
                }
                Some(("profile", value)) => rule.profile = Some(value.into()),
                Some(("dw", value)) => rule.preset = Some(value.into()),
                _ => return Err(bad(format!("{item:?} is not part of a storage rule"))),
            }
        }
        let sized = !rule.types.is_empty() && *rule.gib.end() > 0;
        if sized == rule.preset.is_some() {
            Err(bad("the rule needs a type with a size, or else dw".into()))
        } else {
            Ok(rule)
        }
    }
}

impl StorageRule {
    /// `draw` is from 0 to 1, and picks the size.
    pub(super) fn directives(
        &self,
        nodes: u64,
        draw: f64,
        profile: Option<&String>,
    ) -> Vec<String> {
        let gib = self.gib.start() + (draw * (self.gib.end() - self.gib.start() + 1) as f64) as u64;
        let profile = self
            .profile
            .as_ref()
            .or(profile)
            .map_or(String::new(), |name| format!(" profile={name}"));
        let directive = |(index, kind): (usize, &String)| {
            let capacity = match (kind == "lustre", self.per_node) {
                (true, true) => gib.saturating_mul(nodes),
                (false, false) => gib.div_ceil(nodes),
                _ => gib,
            };
            format!(
                "#DW jobdw type={kind} capacity={}GiB name={kind}{index}{profile}",
                capacity.min(1 << 30)
            )
        };
        self.types
            .iter()
            .enumerate()
            .map(directive)
            .chain(self.preset.clone())
            .collect()
    }
}
