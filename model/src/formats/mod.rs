//! One module per file format, each a typed view of its upstream contract.

pub mod breakdown;
pub mod directive;
pub(crate) mod flux_config;
pub(crate) mod jgf;
pub mod kube;
pub mod machine_file;
pub(crate) mod mapping;
pub mod profile;
pub mod resource_set;
pub mod servers;
pub(crate) mod survey;
pub(crate) mod topology;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Reads `null`, which Go and hand-written YAML leave for an empty field, as the default.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// The items of a list, or a lone value as a list of one.
pub fn listed(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// A scalar as text, whether or not YAML had it in quotes.
pub(crate) fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// Reads a scalar, or a list of scalars, as a list of strings.
pub(crate) fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(listed(&Value::deserialize(deserializer)?)
        .iter()
        .map(text_of)
        .collect())
}
