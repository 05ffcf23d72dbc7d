//! Numbers and words as Slurm and spreadsheets write them.

use crate::syntax::parse_duration;
use std::borrow::Cow;

/// What is written where there is no value.
const UNSET: [&str; 12] = [
    "",
    "-",
    "-1",
    "none",
    "unknown",
    "unlimited",
    "partition_limit",
    "invalid",
    "n/a",
    "na",
    "nan",
    "null",
];

pub(super) fn is_unset(cell: &str) -> bool {
    UNSET.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// `sacct` ends a text that is too long for its column with a plus.
pub(super) fn is_cut(cell: &str) -> bool {
    cell.ends_with('+')
}

/// Whether the cell starts with this word, or is what `sacct` left of it.
pub(super) fn says(cell: &str, word: &str) -> bool {
    let kept = cell.strip_suffix('+').filter(|kept| kept.len() > 2);
    let length = kept.map_or(word.len(), |kept| kept.len().min(word.len()));
    let start = cell.get(..length);
    start.is_some_and(|start| start.eq_ignore_ascii_case(&word[..length]))
}

fn amount(text: &str) -> Option<f64> {
    let number = text.trim().parse().ok();
    number.filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

/// `[days-]hours:minutes:seconds`, `minutes:seconds`, a number of `unit` seconds, or such as `2h`.
pub(super) fn length(text: &str, unit: f64) -> Option<f64> {
    if let Some(number) = amount(text) {
        return Some(number * unit);
    }
    let (days, clock) = match text.split_once('-') {
        Some((days, clock)) => (Some(amount(days)?), clock),
        None if text.contains(':') => (None, text),
        None => return parse_duration(text).ok(),
    };
    let parts = clock.split(':');
    let units: &[f64] = match (days, parts.clone().count()) {
        (None, 2) => &[60.0, 1.0],
        (_, 1..=3) => &[3600.0, 60.0, 1.0],
        _ => return None,
    };
    let seconds = parts
        .zip(units)
        .map(|(part, unit)| Some(amount(part)? * unit));
    Some(days.unwrap_or(0.0) * 86400.0 + seconds.sum::<Option<f64>>()?)
}

/// A time limit, or 0 for none. Slurm's are whole minutes, so one that is cut after them is whole.
pub(super) fn limit(text: &str, unit: f64) -> Option<f64> {
    if says(text, "partition_limit") {
        return Some(0.0);
    }
    let Some(kept) = text.strip_suffix('+') else {
        return length(text, unit);
    };
    let (days, clock) = kept.split_once('-')?;
    length(kept.get(..days.len() + "-hh:mm".len())?, unit).filter(|_| clock.contains(':'))
}

/// `sacct` shortens 2048 to `2K`, and a spreadsheet writes `2,048` or `2048.0`.
///
/// `2.000` is two thousand only where `dots_group` digits.
pub(super) fn count(text: &str, dots_group: bool) -> Option<u64> {
    if let Ok(count) = text.parse() {
        return Some(count);
    }
    if let Some(kibi) = text.strip_suffix(['K', 'k']) {
        return Some((amount(kibi)? * 1024.0).round() as u64);
    }
    let is_fraction = |(mark, digits): &(char, &str)| {
        let is_group = digits.len() == 3 && (*mark == ',' || dots_group);
        !is_group && digits.bytes().all(|digit| digit == b'0')
    };
    let mut splits = ['.', ','].into_iter().filter_map(|mark| {
        let (whole, digits) = text.rsplit_once(mark)?;
        is_fraction(&(mark, digits)).then_some(whole)
    });
    grouped_count(splits.next().unwrap_or(text))
}

fn grouped_count(text: &str) -> Option<u64> {
    let mut groups = text.split([',', '.', ' ', '\u{a0}', '\u{202f}', '\'']);
    let first: u64 = groups.next()?.parse().ok()?;
    groups.try_fold(first, |number, group| {
        if group.len() != 3 || number == 0 {
            return None;
        }
        number.checked_mul(1000)?.checked_add(group.parse().ok()?)
    })
}

/// A cell where either mark may be the decimal one, with a point for it. `None` for such as `1.200`.
pub(super) fn with_decimal_point(text: &str) -> Option<Cow<'_, str>> {
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    match text.split_once(['.', ',']) {
        Some((whole, rest)) if is_digits(whole) && is_digits(rest) => {
            let may_be_group = rest.len() == 3 && whole.len() <= 3 && !whole.starts_with('0');
            (!may_be_group).then(|| format!("{whole}.{rest}").into())
        }
        _ => Some(text.into()),
    }
}

/// A number of GiB, with or without that unit.
pub(super) fn gib(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit = &text[number.len()..];
    amount(number).filter(|_| unit.is_empty() || unit.eq_ignore_ascii_case("gib"))
}
