//! RFC 31 job constraints.

use super::{IdSet, hostlist};
use crate::error::{excerpt, refuse};
use crate::{InputError, Result};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};
use std::{fmt, sync::Arc};

/// A test of one node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Constraint {
    /// All of these; a leading `^` negates one.
    Properties(Vec<String>),
    Hosts(String, Arc<FxHashSet<Arc<str>>>),
    Ranks(IdSet),
    And(Vec<Constraint>),
    Or(Vec<Constraint>),
    /// Not all of these.
    Not(Vec<Constraint>),
}

impl Constraint {
    pub fn hosts(list: &str) -> Result<Self> {
        Ok(Self::Hosts(
            list.to_owned(),
            Arc::new(hostlist::expand(list)?.into_iter().collect()),
        ))
    }

    /// The JSON form.
    pub fn to_value(&self) -> Value {
        let values = |terms: &[Self]| terms.iter().map(Self::to_value).collect_vec();
        match self {
            Self::Properties(names) => json!({ "properties": names }),
            Self::Hosts(list, _) => json!({ "hostlist": [list] }),
            Self::Ranks(ranks) => json!({ "ranks": [ranks] }),
            Self::And(terms) => json!({ "and": values(terms) }),
            Self::Or(terms) => json!({ "or": values(terms) }),
            Self::Not(terms) => json!({ "not": values(terms) }),
        }
    }

    /// Reads the JSON form.
    pub fn from_value(value: &Value) -> Result<Self> {
        let Value::Object(operations) = value else {
            refuse!("constraints must be a mapping"; "write, for example, {{properties: [ssd]}}");
        };
        let terms = operations
            .iter()
            .map(|(name, values)| Self::operation(name, values).map_err(|e| e.at(name)));
        Ok(terms
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .exactly_one()
            .unwrap_or_else(|all| Self::And(all.collect())))
    }

    fn operation(name: &str, values: &Value) -> Result<Self> {
        let Value::Array(values) = values else {
            refuse!("the operator {:?} takes a list", excerpt(name); "put its values in brackets");
        };
        let not_text = || {
            InputError::new(
                format!("the values of {name} must be strings"),
                "put them in quotes",
            )
        };
        let texts = || {
            values
                .iter()
                .map(|value| value.as_str().ok_or_else(not_text))
                .collect::<Result<Vec<_>>>()
        };
        let nested = || {
            values
                .iter()
                .enumerate()
                .map(|(i, value)| Self::from_value(value).map_err(|e| e.at(format!("[{i}]"))))
                .collect::<Result<_>>()
        };
        Ok(match name {
            "properties" => {
                Self::Properties(texts()?.into_iter().map(property).collect::<Result<_>>()?)
            }
            "hostlist" => Self::hosts(&texts()?.join(","))?,
            "ranks" => {
                let mut ranks = IdSet::default();
                for text in texts()? {
                    ranks.add(&text.parse()?);
                }
                Self::Ranks(ranks)
            }
            "and" => Self::And(nested()?),
            "or" => Self::Or(nested()?),
            "not" => Self::Not(nested()?),
            _ => {
                refuse!("{:?} is not a constraint operator", excerpt(name); "use properties, hostlist, ranks, and, or, or not")
            }
        })
    }

    pub fn matches(&self, host: &str, rank: u32, properties: &[Arc<str>]) -> bool {
        let holds = |term: &Self| term.matches(host, rank, properties);
        let has = |name: &str| properties.iter().any(|property| **property == *name);
        match self {
            Self::Properties(names) => names.iter().all(|name| {
                name.strip_prefix('^')
                    .map_or_else(|| has(name), |name| !has(name))
            }),
            Self::Hosts(_, hosts) => hosts.contains(host),
            Self::Ranks(ranks) => ranks.contains(rank),
            Self::And(terms) => terms.iter().all(holds),
            Self::Or(terms) => terms.is_empty() || terms.iter().any(holds),
            Self::Not(terms) => !terms.iter().all(holds),
        }
    }

    /// The hostlists in it.
    pub fn hostlists(&self) -> Vec<&FxHashSet<Arc<str>>> {
        match self {
            Self::Hosts(_, hosts) => vec![hosts],
            Self::Properties(_) | Self::Ranks(_) => Vec::new(),
            Self::And(terms) | Self::Or(terms) | Self::Not(terms) => {
                terms.iter().flat_map(Self::hostlists).collect()
            }
        }
    }

    /// Whether it picks nodes by name or rank.
    pub fn names_hosts(&self) -> bool {
        match self {
            Self::Properties(_) => false,
            Self::Hosts(..) | Self::Ranks(_) => true,
            Self::And(terms) | Self::Or(terms) | Self::Not(terms) => {
                terms.iter().any(Self::names_hosts)
            }
        }
    }

    /// The terms that must all hold, so that each can be blamed by itself.
    pub fn conjuncts(self) -> Vec<Self> {
        match self {
            Self::And(terms) => terms.into_iter().flat_map(Self::conjuncts).collect(),
            Self::Properties(names) => names
                .into_iter()
                .map(|name| Self::Properties(vec![name]))
                .collect(),
            other => vec![other],
        }
    }
}

fn property(name: &str) -> Result<String> {
    let bare = name.strip_prefix('^').unwrap_or(name);
    if bare.is_empty() || bare.contains(['!', '&', '\'', '"', '^', '`', '|', '(', ')']) {
        refuse!("{:?} is not a property name", excerpt(name); "leave out ! & ' \" ^ ` | ( and ), but for a leading ^ that negates it");
    }
    Ok(name.to_owned())
}

/// In the query syntax of RFC 35.
impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Properties(names) => write!(f, "{}", names.join(",")),
            Self::Hosts(list, _) => write!(f, "host:{list}"),
            Self::Ranks(ranks) => write!(f, "rank:{ranks}"),
            Self::And(terms) => write!(f, "({})", terms.iter().join(" and ")),
            Self::Or(terms) => write!(f, "({})", terms.iter().join(" or ")),
            Self::Not(terms) if terms.len() == 1 => write!(f, "not {}", terms[0]),
            Self::Not(terms) => write!(f, "not ({})", terms.iter().join(" and ")),
        }
    }
}
