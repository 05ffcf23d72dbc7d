//! Named things gathered from many files, each counted once.

use crate::{InputError, Result};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

/// The error for two files that disagree.
pub(super) fn conflict(first: &str, second: &str, problem: String) -> InputError {
    InputError::new(
        problem,
        "dump both again at the same moment, or leave one out",
    )
    .in_file(format!("{first} and {second}"))
}

/// Values by key, with the file that each came from.
pub(super) struct Objects<K, V>(BTreeMap<K, (Arc<str>, V)>);

impl<K, V> Default for Objects<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord, V> Objects<K, V> {
    /// Keeps a new value, passes over a repeat, and refuses a different one. `what` names it.
    pub fn add(&mut self, file: &Arc<str>, key: K, value: V, what: &str) -> Result<()>
    where
        V: PartialEq,
    {
        self.add_by(file, key, value, what, PartialEq::eq)
    }

    /// As [`Self::add`], where `same` tells a repeat.
    pub fn add_by(
        &mut self,
        file: &Arc<str>,
        key: K,
        value: V,
        what: &str,
        same: impl Fn(&V, &V) -> bool,
    ) -> Result<()> {
        match self.0.entry(key) {
            Entry::Vacant(entry) => drop(entry.insert((file.clone(), value))),
            Entry::Occupied(entry) if same(&entry.get().1, &value) => {}
            Entry::Occupied(entry) => {
                return Err(conflict(
                    &entry.get().0,
                    file,
                    format!("they give {what} differently"),
                ));
            }
        }
        Ok(())
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &Arc<str>, &V)> {
        self.0.iter().map(|(key, (file, value))| (key, file, value))
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.0.values().map(|(_, value)| value)
    }

    pub fn into_map(self) -> BTreeMap<K, V> {
        self.0
            .into_iter()
            .map(|(key, (_, value))| (key, value))
            .collect()
    }
}
