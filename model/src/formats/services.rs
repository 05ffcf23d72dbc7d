//! The NNF objects that staging and container directives refer to.

use crate::Result;
use crate::machine::Services;
use crate::syntax::{or_default, text_of, typed};
use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    #[serde(deserialize_with = "or_default")]
    storages: Vec<ContainerStorage>,
}

#[derive(Deserialize)]
struct ContainerStorage {
    name: String,
    #[serde(default)]
    optional: bool,
}

impl Services {
    /// Adds a Kubernetes object, if it is of such a kind.
    pub(crate) fn add(&mut self, object: &Value, remedy: &str) -> Result<()> {
        let name = text_of(&object["metadata"]["name"]);
        match text_of(&object["kind"]).to_lowercase().as_str() {
            // A pinned profile is one workflow's copy of another.
            _ if object["data"]["pinned"] == true => {}
            "lustrefilesystem" => {
                let root = typed(&object["spec"]["mountRoot"], remedy);
                self.mount_roots
                    .insert(root.map_err(|e| e.at("spec.mountRoot"))?);
            }
            "nnfdatamovementprofile" => drop(self.movement_profiles.insert(name)),
            "nnfcontainerprofile" => {
                let data: Option<Container> =
                    typed(&object["data"], remedy).map_err(|e| e.at("data"))?;
                let storages = data.unwrap_or_default().storages.into_iter();
                self.containers
                    .insert(name, storages.map(|it| (it.name, it.optional)).collect());
            }
            _ => {}
        }
        Ok(())
    }
}
