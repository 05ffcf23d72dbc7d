//! Flux's small languages, and quantities as people write them.

mod bytes;
mod constraint;
mod count;
mod directive;
mod duration;
pub mod hostlist;
mod idset;
mod query;
mod shape;
mod value;

pub use bytes::{Bytes, unit_size};
pub use constraint::Constraint;
pub use count::{Count, Operator};
pub use directive::{Directive, FILE_SYSTEMS};
pub use duration::{exact_duration, parse_duration};
pub use idset::IdSet;
pub use query::parse_query;
pub use shape::parse_shape;
pub(crate) use value::{item_path, or_default, text_of, texts};
pub use value::{listed, typed};

/// A boolean in any of YAML's spellings.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(",")
}

/// `1 node`, `2 nodes`, `2 chassis`.
pub fn counted(number: u64, noun: &str) -> String {
    let ending = match noun {
        _ if number == 1 || noun.ends_with('s') => "",
        _ if noun.ends_with("ch") => "es",
        "copy" => return format!("{} copies", grouped(number)),
        _ => "s",
    };
    format!("{} {noun}{ending}", grouped(number))
}

/// A number of digits only: `str::parse` also takes a sign.
fn digits<T: std::str::FromStr>(text: &str) -> Option<T> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        text.parse().ok()
    } else {
        None
    }
}

/// A number of digits only, without a leading zero.
fn plain_number<T: std::str::FromStr>(text: &str) -> Option<T> {
    if text == "0" || !text.starts_with('0') {
        digits(text)
    } else {
        None
    }
}

fn unbracketed(text: &str) -> &str {
    text.strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(text)
}

/// The greatest common divisor; that of zero and a number is the number.
pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// Each key once, in order, with the sum of its amounts.
pub fn summed<K: Ord + Copy>(mut amounts: Vec<(K, u64)>) -> Vec<(K, u64)> {
    amounts.sort_by_key(|&(key, _)| key);
    amounts.dedup_by(|(key, amount), (kept, sum)| {
        if key == kept {
            *sum = sum.saturating_add(*amount);
        }
        key == kept
    });
    amounts
}
