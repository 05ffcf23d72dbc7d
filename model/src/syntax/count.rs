//! Resource counts: an integer, an idset, an RFC 45 range or an RFC 14 dictionary.

use super::IdSet;
use crate::error::{excerpt, refuse};
use crate::{InputError, Result, limits};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use std::{fmt, iter, str::FromStr};

/// The values that a count may take.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Count {
    Fixed(u64),
    OneOf(IdSet),
    Range {
        min: u64,
        max: Option<u64>,
        operator: Operator,
        operand: u64,
    },
}

/// How one value of a range leads to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Operator {
    #[serde(rename = "+")]
    Add,
    #[serde(rename = "*")]
    Multiply,
    #[serde(rename = "^")]
    Power,
}

impl Operator {
    fn next(self, value: u64, operand: u64) -> Option<u64> {
        match self {
            Self::Add => value.checked_add(operand),
            Self::Multiply => value.checked_mul(operand),
            Self::Power => value.checked_pow(operand.try_into().ok()?),
        }
    }
}

impl Count {
    fn range(min: u64, max: Option<u64>, operator: Operator, operand: u64) -> Result<Self> {
        if min == 0 || max.is_some_and(|max| max < min) {
            refuse!("a count's min must be at least 1 and at most its max"; "write a range such as 2-8, or 2+ for no maximum");
        }
        let least_operand = if operator == Operator::Add { 1 } else { 2 };
        if operand < least_operand {
            refuse!("the count's operand is {operand}, so the range never advances"; "use an operand of at least {least_operand}");
        }
        if operator == Operator::Power && min < 2 {
            refuse!("a count with the operator ^ and min 1 never advances"; "use a min of at least 2");
        }
        Self::Range {
            min,
            max,
            operator,
            operand,
        }
        .within_limit()
    }

    fn within_limit(self) -> Result<Self> {
        if self.least() > limits::COUNT {
            refuse!("the count {} is above the limit of 2^50", self.least(); "use a smaller count or a larger unit");
        }
        Ok(self)
    }

    pub fn fixed(&self) -> Option<u64> {
        match self {
            Self::Fixed(value) => Some(*value),
            _ => None,
        }
    }

    /// Every value from `least` to `most`.
    pub fn between(least: u64, most: u64) -> Self {
        if least >= most {
            return Self::Fixed(least);
        }
        Self::Range {
            min: least,
            max: Some(most),
            operator: Operator::Add,
            operand: 1,
        }
    }

    pub fn least(&self) -> u64 {
        match self {
            Self::Fixed(least) | Self::Range { min: least, .. } => *least,
            Self::OneOf(set) => set.iter().next().map_or(0, u64::from),
        }
    }

    /// The largest value within the limit on counts.
    pub fn most(&self) -> u64 {
        self.at_most(limits::COUNT).unwrap_or(self.least())
    }

    /// The least value from `floor` on.
    pub fn at_least(&self, floor: u64) -> Option<u64> {
        match *self {
            _ if floor <= self.least() => Some(self.least()),
            _ if floor > self.most() => None,
            Self::OneOf(ref set) => set
                .ranges()
                .find(|range| u64::from(*range.end()) >= floor)
                .map(|range| floor.max((*range.start()).into())),
            Self::Range {
                operator, operand, ..
            } => operator.next(self.at_most(floor - 1)?, operand),
            Self::Fixed(_) => None,
        }
    }

    /// The largest value up to `limit`.
    pub fn at_most(&self, limit: u64) -> Option<u64> {
        match *self {
            _ if limit < self.least() => None,
            Self::Fixed(value) => Some(value),
            Self::OneOf(ref set) => {
                let started = set
                    .ranges()
                    .take_while(|range| u64::from(*range.start()) <= limit);
                started.last().map(|range| limit.min((*range.end()).into()))
            }
            Self::Range {
                min,
                max,
                operator,
                operand,
            } => {
                let limit = max.map_or(limit, |max| max.min(limit));
                let next = |&value: &u64| operator.next(value, operand);
                match operator {
                    Operator::Add => Some(limit - (limit - min) % operand),
                    _ => iter::successors(Some(min), next)
                        .take_while(|&value| value <= limit)
                        .last(),
                }
            }
        }
    }

    pub fn allows(&self, value: u64) -> bool {
        self.at_most(value) == Some(value)
    }
}

impl FromStr for Count {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self> {
        let bad = || {
            InputError::new(
                format!("{:?} is not a count", excerpt(text)),
                "write a positive integer, a list such as 4,9,16, or a range such as 2-8, 2+ or 2-64:2:*",
            )
        };
        let number = |part: &str| super::plain_number::<u64>(part).ok_or_else(bad);
        let body = super::unbracketed(text.trim());
        if body.contains(',') {
            return body
                .parse::<IdSet>()
                .ok()
                .filter(|set| !set.contains(0))
                .map(Self::OneOf)
                .ok_or_else(bad);
        }
        let mut parts = body.splitn(3, ':');
        let bounds = parts.next().unwrap_or_default();
        let (min, max) = match (bounds.strip_suffix('+'), bounds.split_once('-')) {
            (Some(min), _) => (number(min)?, None),
            (_, Some((min, max))) => (number(min)?, Some(number(max)?)),
            _ => return Self::Fixed(number(body)?).within_limit(),
        };
        let operand = parts.next().map_or(Ok(1), number)?;
        let operator =
            Operator::deserialize(Value::from(parts.next().unwrap_or("+"))).map_err(|_| bad())?;
        Self::range(min, max, operator, operand)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Dictionary {
    min: u64,
    max: Option<u64>,
    operator: Option<Operator>,
    operand: Option<u64>,
}

impl Count {
    fn from_value(value: Value) -> Result<Self> {
        if !value.is_object() {
            return value.as_str().map_or_else(
                || value.to_string().trim_end_matches(".0").parse(),
                str::parse,
            );
        }
        let remedy = "give the count a min, and optionally a max and an operator (+, * or ^) with its operand";
        let range = Dictionary::deserialize(value)
            .map_err(|error| InputError::new(error.to_string(), remedy))?;
        match (range.operator, range.operand) {
            (Some(_), None) => refuse!("the count has an operator but no operand"; "{remedy}"),
            (None, Some(_)) => refuse!("the count has an operand but no operator"; "{remedy}"),
            (operator, operand) => Self::range(
                range.min,
                range.max,
                operator.unwrap_or(Operator::Add),
                operand.unwrap_or(1),
            ),
        }
    }
}

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        Self::from_value(Value::deserialize(deserializer)?).map_err(InputError::into_serde)
    }
}

impl Serialize for Count {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        match self {
            Self::Fixed(value) => serializer.serialize_u64(*value),
            open => serializer.collect_str(open),
        }
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(value) => write!(f, "{value}"),
            Self::OneOf(set) => write!(f, "{set}"),
            Self::Range {
                min,
                max,
                operator,
                operand,
            } => {
                write!(
                    f,
                    "{min}{}",
                    max.map_or("+".into(), |max| format!("-{max}"))
                )?;
                match operator {
                    Operator::Add if *operand == 1 => Ok(()),
                    Operator::Add => write!(f, ":{operand}"),
                    Operator::Multiply => write!(f, ":{operand}:*"),
                    Operator::Power => write!(f, ":{operand}:^"),
                }
            }
        }
    }
}
