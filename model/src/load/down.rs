//! `--down`: a hostlist that the user typed, or a file of what Flux has drained.

use crate::document::{Document, display, with_text};
use crate::formats::resource_set::{FLUX_R, ResourceSet};
use crate::machine::{Machine, NodeId};
use crate::syntax::hostlist;
use crate::{Cluster, Result};
use std::path::Path;
use std::sync::Arc;

/// Marks what is down, and may return a note.
pub(super) fn apply(source: &str, cluster: &mut Cluster) -> Result<Option<String>> {
    let (path, machine) = (Path::new(source), cluster.machine.clone());
    if !path.is_file() {
        return cluster.set_down(source).map(|()| None);
    }
    let (nodes, names) = with_text(path, |text| read(&display(path), text, &machine))?;
    nodes
        .into_iter()
        .for_each(|node| cluster.set_node_down(node));
    // Flux takes a rabbit's storage from its Storage object, whatever becomes of its broker.
    let mut brokers = Vec::new();
    for name in &names {
        let is_broker = machine.host(name).is_some() || machine.excluded.contains(name);
        match machine.rabbit_named(name) {
            Some(_) if is_broker => brokers.push(&**name),
            Some(rabbit) => cluster.set_rabbit_down(rabbit, true),
            None => {}
        }
    }
    Ok((!brokers.is_empty()).then(|| {
        let list = hostlist::compress(brokers);
        format!("{source}: a drained broker costs {list} its cores, not its storage; to lose that too, add --down '{list}'")
    }))
}

/// The nodes in a hostlist or an R, and the names in a hostlist. An R tells ranks on one host apart.
fn read(file: &str, text: &str, machine: &Machine) -> Result<(Vec<NodeId>, Vec<Arc<str>>)> {
    if !text.trim_start().starts_with('{') {
        let names = machine.known(text)?;
        return Ok((machine.hosts_named(names.iter().map(|name| &**name)), names));
    }
    let mut nodes = Vec::new();
    for document in Document::parse(file, text)? {
        let members = document.typed::<ResourceSet>(FLUX_R)?.members(machine)?;
        nodes.extend(members.iter().flat_map(|member| member.nodes.nodes()));
    }
    Ok((nodes, Vec::new()))
}
