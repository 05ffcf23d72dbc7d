//! The top-level modules of each crate import each other in one direction only.

use crate::support::root;
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The modules that each module imports.
type Imports = BTreeMap<String, BTreeSet<String>>;

/// The Rust in a file or beneath a folder, without comment lines. Unit tests may import anything.
fn code(path: &Path) -> String {
    if path.is_dir() {
        let entries = std::fs::read_dir(path).unwrap();
        entries.map(|entry| code(&entry.unwrap().path())).join("\n")
    } else if path.extension().is_some_and(|end| end == "rs") && !path.ends_with("tests.rs") {
        let text = std::fs::read_to_string(path).unwrap();
        text.lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .join("\n")
    } else {
        String::new()
    }
}

fn first_word(text: &str) -> &str {
    let mut words = text
        .trim_start()
        .split(|c: char| !c.is_alphanumeric() && c != '_');
    words.next().unwrap()
}

/// The names that follow a `::`: `a` in `a::B`, and `a` and `C` in `{a::{A, B}, C}`.
fn heads(path: &str) -> Vec<&str> {
    let (mut heads, mut depth) = (Vec::new(), 0);
    for (at, character) in path.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (0, _) if at == 0 => return vec![first_word(path)],
            (0, _) => break,
            (1, '{' | ',') => heads.push(first_word(&path[at + 1..])),
            _ => {}
        }
    }
    heads
}

fn imports(source: &Path) -> Imports {
    let mut modules: BTreeMap<String, String> = BTreeMap::new();
    for entry in std::fs::read_dir(source).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        *modules.entry(name.into()).or_default() += &code(&path);
    }
    let crate_root = modules.remove("lib").unwrap();
    let mut homes = BTreeMap::new();
    for used in crate_root.split("use ").skip(1) {
        let used = used.trim_start_matches("crate::");
        if let Some((module, items)) = used.split_once("::") {
            homes.extend(heads(items).into_iter().map(|item| (item, module)));
        }
    }
    homes.extend(modules.keys().map(|name| (&**name, &**name)));
    let imported = |(name, code): (&String, &String)| {
        let named = code.split("crate::").skip(1).flat_map(heads);
        let others = named
            .filter_map(|head| homes.get(head))
            .filter(|module| *module != name);
        (name.clone(), others.map(ToString::to_string).collect())
    };
    modules.iter().map(imported).collect()
}

/// What is left once modules that import none of the rest, or that none imports, are peeled off.
fn circles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.retain(|name, others| {
            others.retain(|other| before.contains_key(other));
            !others.is_empty() && before.values().any(|others| others.contains(name))
        });
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    for package in ["model", "solver", "cli"] {
        let circles = circles(imports(&root().join(package).join("src")));
        assert!(circles.is_empty(), "in {package}: {circles:#?}");
    }
}

#[test]
fn a_circle_through_the_crate_root_is_found() {
    let source = tempfile::tempdir().unwrap();
    for (file, code) in [
        ("lib.rs", "pub use a::{A, Other};"),
        ("a.rs", "use crate::{b::{B, C}, c};"),
        ("b.rs", "fn f(_: crate::Other) {}"),
        ("c.rs", "// crate::a"),
    ] {
        std::fs::write(source.path().join(file), code).unwrap();
    }
    let found = circles(imports(source.path()));
    assert_eq!(found.keys().collect_vec(), ["a", "b"]);
}
