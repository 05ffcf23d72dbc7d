//! The fields of a Kubernetes list that are skipped: warren reads none, and they are much of a site's dump.

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// Reads a value, or a list of such values, without some of its keys.
#[derive(Clone, Copy)]
pub(super) struct Without {
    keys: &'static [&'static str],
    within: &'static [(&'static str, Without)],
}

pub(super) const ITEMS: Without = Without {
    keys: &[],
    within: &[("metadata", METADATA), ("status", STATUS)],
};

const METADATA: Without = Without {
    keys: &["finalizers", "managedFields"],
    within: &[],
};

const STATUS: Without = Without {
    keys: &[],
    within: &[("devices", DEVICES)],
};

const DEVICES: Without = Without {
    keys: &[
        "firmwareVersion",
        "model",
        "serialNumber",
        "slot",
        "status",
        "wearLevel",
    ],
    within: &[],
};

/// Some of a list's items, by themselves.
pub(super) struct Items(pub Vec<Value>);

impl<'de> Deserialize<'de> for Items {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match ITEMS.deserialize(deserializer)? {
            Value::Array(items) => Ok(Self(items)),
            _ => Err(Error::custom("the items are not a list")),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Without {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

/// Scalars pass, so that a misplaced one is blamed with its path later.
macro_rules! pass {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: Error>(self, scalar: $type) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Without {
    type Value = Value;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a Kubernetes object")
    }

    pass!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if self.keys.contains(&key.as_str()) {
                entries.next_value::<IgnoredAny>()?;
                continue;
            }
            let value = match self.within.iter().find(|(name, _)| *name == key) {
                Some(&(_, inner)) => entries.next_value_seed(inner)?,
                None => entries.next_value()?,
            };
            map.insert(key, value);
        }
        Ok(map.into())
    }
}

#[cfg(test)]
mod tests {
    use crate::document::Document;
    use serde_json::json;

    #[test]
    fn only_unread_fields_are_skipped() {
        let items = r#"[
            {"metadata": {"managedFields": [{"a": 1}], "labels": {"model": "x"}},
             "status": {"status": "Ready", "devices": [{"model": "y", "capacity": 7}, null, 1.5]}},
            {"metadata": null, "status": "odd"}]"#;
        for text in [format!("{{\"items\": {items}}}"), format!("items: {items}")] {
            let documents = Document::parse("list", &text).unwrap();
            let status = json!({ "status": "Ready", "devices": [{ "capacity": 7 }, null, 1.5] });
            assert_eq!(
                [&documents[0].value, &documents[1].value],
                [
                    &json!({ "metadata": { "labels": { "model": "x" } }, "status": status }),
                    &json!({ "metadata": null, "status": "odd" })
                ]
            );
        }
    }
}
