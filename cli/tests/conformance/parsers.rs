//! Our small languages against Flux's, on generated input. docs/flux.md lists the differences allowed here.

use crate::support::Folder;
use itertools::Itertools;
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use warren_model::syntax::{Constraint, IdSet, hostlist, parse_query, parse_shape};

/// Gives Flux's reading of each line of `cases.jsonl`, or null where it refuses one.
const ORACLE: &str = r#"
import json
from flux.hostlist import Hostlist
from flux.idset import IDset
from flux.job._utils import MiniConstraintParser
from flux.resource import ResourceSet
from flux.shape.parser import ShapeParser

machine = ResourceSet(open("R.json").read())
queries, shapes = MiniConstraintParser(), ShapeParser
readers = {
    "idset": lambda text: list(IDset(text)),
    "hostlist": lambda text: list(Hostlist(text)),
    "query": lambda text: list(machine.copy_constraint(queries.parse(text)).ranks),
    "shape": lambda text: shapes().parse(text),
}
for line in open("cases.jsonl"):
    language, text = json.loads(line)
    try:
        print(json.dumps(readers[language](text)))
    except Exception:
        print("null")
"#;

fn ours(language: &str, text: &str) -> Option<Value> {
    Some(match language {
        "idset" => text.parse::<IdSet>().ok()?.iter().collect(),
        "hostlist" => hostlist::expand(text)
            .ok()?
            .iter()
            .map(|host| &**host)
            .collect(),
        "query" => {
            let constraint = Constraint::from_value(&parse_query(text).ok()?).ok()?;
            let properties = |rank: u32| {
                ["a", "b", "c"]
                    .into_iter()
                    .enumerate()
                    .filter(|(bit, _)| rank >> bit & 1 == 1)
                    .map(|(_, name)| name.into())
                    .collect_vec()
            };
            (0..8)
                .filter(|&rank| constraint.matches(&format!("n{rank}"), rank, &properties(rank)))
                .collect()
        }
        _ => parse_shape(text).ok()?,
    })
}

/// Expands `$x` by a small grammar whose rules are mostly, but not always, valid.
fn generate(random: &mut ChaCha8Rng, template: &str, depth: usize) -> String {
    let Some((before, rest)) = template.split_once('$') else {
        return template.into();
    };
    let rules: &[&str] = match &rest[..1] {
        "n" => &[
            "0", "1", "2", "3", "5", "8", "10", "11", "99", "100", "007", "09",
        ],
        "r" => &["$n", "$n-$n", "$n-$n", "$r,$r", "$n,", "$n-"],
        "i" => &["$r", "$r", "[$r]", "", "[]", "[$r"],
        "h" => &[
            "node$n",
            "n[$r]",
            "n[$r]",
            "x$nc[$r]-eth",
            "[$r]",
            "login",
            "$h,$h",
            "$h $h",
            "n[$r",
        ],
        "t" => &[
            "a",
            "b",
            "c",
            "^a",
            "a,b",
            "-b",
            "host:n[1-4]",
            "-host:n2",
            "rank:0-2,7",
            "'a'",
            "properties:c",
            "size:1",
        ],
        "q" => &[
            "$t",
            "$q $q",
            "$q and $q",
            "$q&$q",
            "$q or $q",
            "$q || $q",
            "not $t",
            "not ($q)",
            "($q)",
            "-($q)",
            "$q or",
        ],
        "c" => &[
            "",
            "=2",
            "=4,9",
            "=2-8",
            "=[2-8:2]",
            "=2+",
            "=2-64:2:*",
            "=3+:2",
        ],
        "d" => &[
            "",
            "",
            "{x}",
            "{-x}",
            "{unit:GB}",
            "{exclusive:false,unit:\"G B\"}",
            "{}",
            "{+x,a:{b:1}}",
        ],
        "v" => &[
            "core$c$d",
            "gpu$c",
            "node$c$d/$l",
            "slot$c{s$n}/$l",
            "slot$c{t,-x}/$l",
            "core$c;",
        ],
        _ => &["$v", "$v", "[$v]", "[$v;$v]", "slot$c/core", "[$v"],
    };
    let rule = if depth > 4 {
        rules[0]
    } else {
        rules.choose(random).unwrap()
    };
    format!(
        "{before}{}{}",
        generate(random, rule, depth + 1),
        generate(random, &rest[1..], depth)
    )
}

/// Flux writes a range as a dictionary, and warren as the string that it was given.
/// Flux labels a bare slot `task`, and RFC 46 `default`.
fn comparable(shape: Value) -> Value {
    match shape {
        Value::Array(items) => items.into_iter().map(comparable).collect(),
        Value::Object(keys) => keys
            .into_iter()
            .map(|(key, value)| {
                let count = serde_json::from_value::<warren_model::syntax::Count>(value.clone())
                    .ok()
                    .filter(|_| key == "count");
                (
                    key,
                    count.map_or_else(|| comparable(value), |count| count.to_string().into()),
                )
            })
            .collect(),
        Value::String(label) if label == "task" => "default".into(),
        other => other,
    }
}

pub fn agree() {
    let (folder, mut random) = (Folder::new(), ChaCha8Rng::seed_from_u64(1));
    let languages = [
        ("idset", "$i"),
        ("hostlist", "$h"),
        ("query", "$q"),
        ("shape", "$l"),
    ];
    let cases = languages
        .into_iter()
        .flat_map(|language| [language; 1000])
        .map(|(language, start)| (language, generate(&mut random, start, 0)))
        .unique()
        .collect_vec();
    folder.write(
        "cases.jsonl",
        cases.iter().map(|case| json!(case)).join("\n"),
    );
    folder.write("oracle.py", ORACLE);
    folder.write("R.json", r#"{"version": 1, "execution": {"R_lite": [{"rank": "0-7", "children": {"core": "0"}}], "nodelist": ["n[0-7]"], "properties": {"a": "1,3,5,7", "b": "2-3,6-7", "c": "4-7"}}}"#);
    let printed = folder.sh("\"$WARREN_FLUX\" python oracle.py").succeeds();
    let theirs = printed
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect_vec();
    assert!(
        theirs.len() == cases.len()
            && theirs.iter().filter(|reading| !reading.is_null()).count() > 600
    );
    let differing = cases
        .iter()
        .zip(theirs)
        .filter_map(|((language, text), theirs)| {
            let ours = ours(language, text).unwrap_or_default();
            (comparable(ours.clone()) != comparable(theirs.clone())
                && !is_documented(language, text, &ours, &theirs))
            .then(|| format!("{language} {text:?}: ours {ours}, Flux {theirs}"))
        });
    assert_eq!(
        differing.sorted_by_key(String::len).take(200).join("\n"),
        ""
    );
}

fn is_documented(language: &str, text: &str, ours: &Value, theirs: &Value) -> bool {
    let items = || text.split([',', '[', ']']);
    let is_unfinished = text.ends_with(',')
        || [",,", ",]", "-]", "-,"]
            .iter()
            .any(|part| text.contains(part));
    match language {
        "idset" if theirs.is_null() => items()
            .filter_map(|item| item.split_once('-'))
            .any(|(a, b)| a == b),
        "idset" | "hostlist" => ours.is_null() && is_unfinished,
        "query" => ours.is_null() && text.contains("size:"),
        _ => false,
    }
}
