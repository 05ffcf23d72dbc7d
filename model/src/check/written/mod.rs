//! The request as it is written, compared in its totals with what a plan's documents hold.
//!
//! The solver and the rest of the checker read a request through its lowering, so both miss what
//! that loses. Nothing here may use lowering or a [`Demand`](crate::demand::Demand).

pub(super) mod compute;
pub(super) mod storage;

use crate::machine::Machine;
use crate::request::{Request, Vertex};
use crate::syntax::listed;
use serde_json::Value;

/// The vertices of a resolved request, parents first.
pub(super) struct Written<'a> {
    request: &'a Request,
    vertices: Vec<Asked>,
    /// Whether it uses `across`.
    has_shares: bool,
}

/// A vertex with what its place in the tree says about it.
struct Asked {
    /// Without its `with` and `across`.
    vertex: Vertex,
    /// Its instances, or its amount, in the whole job.
    total: u64,
    role: Role,
    parent: Option<usize>,
    exclusive: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// A group with children.
    Group,
    /// A group without children, which stands for all its compute nodes.
    WholeGroup,
    Node,
    /// A slot around nodes, groups or what lies beside them.
    OuterSlot,
    /// Storage or a pool that lies outside the nodes.
    Beside,
    /// It has no node above or below it, so each instance lies in some node.
    Floating,
    /// It lies within a node or a floating vertex.
    Inside,
}

/// A vertex in the tree in which `across` parents stand above what they share.
struct Branch {
    vertex: Vertex,
    total: u64,
    children: Vec<Branch>,
}

impl Branch {
    /// `times` is the number of instances of whatever has the vertex in its `with`.
    fn read(mut vertex: Vertex, times: u64, machine: &Machine) -> Self {
        let mut next = vertex.across.take();
        let total = vertex.count.least().saturating_mul(times);
        let children = std::mem::take(&mut vertex.with)
            .into_iter()
            .map(|child| Self::read(child, total, machine))
            .collect();
        let mut branch = Self {
            vertex,
            total,
            children,
        };
        while let Some(mut parent) = next {
            next = parent.across.take();
            let share = std::mem::replace(&mut branch, Self::read(*parent, times, machine));
            branch.adopt(share, machine);
        }
        branch
    }

    /// A share goes beneath whatever in its parent's `with` can contain it.
    fn adopt(&mut self, share: Self, machine: &Machine) {
        if self.vertex.is_node() {
            self.vertex.exclusive.get_or_insert(false);
        }
        let depth = share.depth(machine);
        match self
            .children
            .iter_mut()
            .find(|child| child.depth(machine) < depth)
        {
            Some(child) => child.adopt(share, machine),
            None => self.children.push(share),
        }
    }

    /// Groups, nodes, domains and all else, from 0 to 3. A slot is as its outermost child.
    fn depth(&self, machine: &Machine) -> usize {
        if self.vertex.is_slot() {
            let depths = self.children.iter().map(|child| child.depth(machine));
            return depths.min().unwrap_or(0);
        }
        let kind = machine.kind(&self.vertex.kind);
        let levels = [kind.is_group, self.vertex.is_node(), kind.is_domain];
        levels.iter().position(|&is| is).unwrap_or(levels.len())
    }

    fn is_beside_nodes(&self, machine: &Machine) -> bool {
        let kind = machine.kind(&self.vertex.kind);
        match &*self.vertex.kind {
            "storage" => true,
            "ssd" => machine.rabbit_count() > 0 || kind.in_groups,
            "core" | "gpu" => kind.in_groups && !kind.in_nodes,
            _ => kind.in_groups,
        }
    }

    /// Its role where no node or floating vertex is above it.
    fn role(&self, machine: &Machine) -> Role {
        let is_beside = |branch: &Self| branch.is_beside_nodes(machine);
        match (self.vertex.is_slot(), self.depth(machine)) {
            (true, 0 | 1) => Role::OuterSlot,
            (true, _) if self.children.iter().all(is_beside) => Role::OuterSlot,
            (false, 0) if self.children.is_empty() => Role::WholeGroup,
            (false, 0) => Role::Group,
            (false, 1) => Role::Node,
            (false, _) if is_beside(self) => Role::Beside,
            _ => Role::Floating,
        }
    }
}

impl<'a> Written<'a> {
    pub fn new(request: &'a Request, resolved: Vec<Vertex>, machine: &Machine) -> Self {
        fn has_shares(vertex: &Vertex) -> bool {
            vertex.across.is_some() || vertex.with.iter().any(has_shares)
        }
        let mut written = Self {
            request,
            vertices: Vec::new(),
            has_shares: resolved.iter().any(has_shares),
        };
        for vertex in resolved {
            written.add(Branch::read(vertex, 1, machine), None, machine);
        }
        written
    }

    fn add(&mut self, branch: Branch, parent: Option<usize>, machine: &Machine) {
        let above = parent.map(|parent| &self.vertices[parent]);
        let role = match above.map(|above| above.role) {
            Some(Role::Node | Role::Floating | Role::Inside) => Role::Inside,
            _ => branch.role(machine),
        };
        let Branch {
            vertex,
            total,
            children,
        } = branch;
        let by_default =
            above.is_some_and(|above| above.exclusive) || vertex.is_slot() || children.is_empty();
        let index = self.vertices.len();
        self.vertices.push(Asked {
            exclusive: vertex.exclusive.unwrap_or(by_default),
            vertex,
            total,
            role,
            parent,
        });
        if role != Role::Beside {
            for child in children {
                self.add(child, Some(index), machine);
            }
        }
    }

    /// The instances of a vertex in the whole job, by its place in document order.
    pub fn total_of(&self, index: usize) -> u64 {
        total(
            self.vertices
                .iter()
                .filter(|asked| asked.vertex.index == index),
        )
    }

    pub fn is_whole_group(&self, index: usize) -> bool {
        self.with_role(Role::WholeGroup)
            .any(|asked| asked.vertex.index == index)
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &Asked> + Clone {
        self.vertices.iter().filter(move |asked| asked.role == role)
    }

    /// What stands above a vertex, innermost first.
    fn above(&self, asked: &Asked) -> impl Iterator<Item = &Asked> {
        let parent = |asked: &Asked| asked.parent.map(|parent| &self.vertices[parent]);
        std::iter::successors(parent(asked), move |asked| parent(asked))
    }

    fn children(&self, parent: usize) -> impl Iterator<Item = &Asked> {
        self.vertices
            .iter()
            .filter(move |asked| asked.parent == Some(parent))
    }

    /// The items at a JSON pointer into the jobspec.
    fn stated(&self, pointer: &str) -> &'a [Value] {
        let document = self.request.document.as_deref();
        document
            .and_then(|document| document.pointer(pointer))
            .map_or(&[], listed)
    }
}

fn total<'a>(vertices: impl IntoIterator<Item = &'a Asked>) -> u64 {
    vertices
        .into_iter()
        .map(|asked| asked.total)
        .fold(0, u64::saturating_add)
}
