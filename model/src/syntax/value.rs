//! Loosely typed values, as JSON, YAML and TOML give them.

use crate::{InputError, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A value as a `T`. An error gives the path of keys to the fault.
pub fn typed<T: DeserializeOwned>(value: &Value, remedy: &str) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().to_string();
        let message = error
            .inner()
            .to_string()
            .replace("a nonzero u64", "a positive whole number")
            .replace("u64", "a whole number")
            .replace("u32", "a whole number");
        let message = message
            .split_once(", expected struct")
            .map_or(message.clone(), |(found, _)| {
                format!("{found}, expected a mapping")
            });
        InputError::from_serde(&message, remedy).at(path.trim_start_matches('.'))
    })
}

/// Reads `null`, which Go and hand-written YAML leave for an empty field, as the default.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> std::result::Result<T, D::Error> {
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

/// The path of an item of [`listed`].
pub(crate) fn item_path(path: &str, value: &Value, index: usize) -> String {
    match value {
        Value::Array(_) => format!("{path}[{index}]"),
        _ => path.into(),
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
pub(crate) fn texts<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Vec<String>, D::Error> {
    Ok(listed(&Value::deserialize(deserializer)?)
        .iter()
        .map(text_of)
        .collect())
}
