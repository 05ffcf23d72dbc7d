//! The words for what to write differently: flags as a shell reads them, and values as JSON and YAML do.

use itertools::Itertools;
use warren_model::request::Rewrite;
use warren_model::syntax::Directive;

/// `None` if no shell could pass one of its words on.
pub(super) fn describe(rewrites: &[Rewrite]) -> Option<String> {
    let mut text = String::new();
    let mut before = None;
    for rewrite in rewrites {
        let words = words(rewrite, before)?;
        text += match before {
            None => "",
            Some(before) if is_bare(before) && is_bare(rewrite) => " ",
            Some(_) => ", and ",
        };
        text += &words;
        before = Some(rewrite);
    }
    Some(text)
}

/// Whether a flag needs no words around it: it takes the place of the same flag, or of the directive of the same name.
fn is_bare(rewrite: &Rewrite) -> bool {
    match rewrite {
        Rewrite::Key { .. } | Rewrite::Flag { new: None, .. } => false,
        Rewrite::Flag { old, .. } => old.iter().all(|old| old.parse::<Directive>().is_ok()),
    }
}

fn words(rewrite: &Rewrite, before: Option<&Rewrite>) -> Option<String> {
    let (flag, old, new) = match rewrite {
        Rewrite::Flag { flag, old, new } => (flag, old, new),
        Rewrite::Key { file, path, value } => {
            return Some(match before {
                Some(Rewrite::Key { file: same, .. }) if same == file => {
                    format!("{path} to {value}")
                }
                _ => format!("in {file}, set {path} to {value}"),
            });
        }
    };
    let typed = |value: &String| shlex::try_join([flag.as_str(), value]).ok();
    Some(match (old, new) {
        (Some(old), None) => format!("leave out {}", typed(old)?),
        (Some(old), Some(new)) if !is_bare(rewrite) => {
            [typed(new)?, typed(old)?].iter().join(" in place of ")
        }
        _ => typed(new.as_ref()?)?,
    })
}
