//! The readers, on files as their tools write them and as people do.

mod profiles;
mod requests;
mod site;
mod syntax;
mod traces;

use warren_model::document::Document;
use warren_model::load::Loaded;
use warren_model::{Cluster, Result};

/// Each text is a file, named after its place in the list.
fn documents(prefix: &str, texts: &[&str]) -> Result<Vec<Document>> {
    let parsed = texts
        .iter()
        .enumerate()
        .map(|(index, text)| Document::parse(&format!("{prefix}{index}"), text));
    Ok(parsed.collect::<Result<Vec<_>>>()?.concat())
}

fn load(cluster: &[&str], busy: &[&str]) -> Result<Cluster> {
    Ok(Loaded::from_documents(documents("cluster", cluster)?, documents("busy", busy)?)?.cluster)
}
