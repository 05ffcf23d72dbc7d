//! RFC 29 hostlists: ordered, with repeats, zero padding and suffixes.

use crate::error::{excerpt, refuse};
use crate::{Result, limits};
use std::fmt::Write;
use std::sync::Arc;

/// Hosts `prefix + id + suffix` for consecutive ids; without ids, the prefix alone.
struct Run<'a> {
    prefix: &'a str,
    ids: Option<(u64, u64)>,
    width: usize,
    suffix: &'a str,
}

/// The hosts of a hostlist, in order.
pub fn expand(text: &str) -> Result<Vec<Arc<str>>> {
    let runs = runs(text)?;
    let sizes = runs.iter().map(|run| {
        run.ids
            .map_or(1, |(first, last)| (last - first).saturating_add(1))
    });
    if sizes.fold(0, u64::saturating_add) > limits::HOSTS {
        refuse!("the hostlist {:?} has more than {} hosts", excerpt(text), super::grouped(limits::HOSTS); "check its ranges");
    }
    let mut hosts = Vec::new();
    let mut name = String::new();
    for Run {
        prefix,
        ids,
        width,
        suffix,
    } in runs
    {
        let Some((first, last)) = ids else {
            hosts.push(prefix.into());
            continue;
        };
        for id in first..=last {
            name.clear();
            let _ = write!(name, "{prefix}{id:0width$}{suffix}");
            hosts.push(name.as_str().into());
        }
    }
    Ok(hosts)
}

/// The hosts of several hostlists, in order.
pub fn expand_all(lists: &[String]) -> Result<Vec<Arc<str>>> {
    expand(&lists.join(","))
}

fn runs(text: &str) -> Result<Vec<Run<'_>>> {
    let mut inside = false;
    let entries = text.split(|c: char| {
        inside = (inside || c == '[') && c != ']';
        !inside && (c == ',' || c.is_whitespace())
    });
    let mut runs = Vec::new();
    for entry in entries.filter(|entry| !entry.is_empty()) {
        if push_runs(entry, &mut runs).is_none() {
            refuse!("{:?} is not a hostlist", excerpt(entry); "write names with at most one bracket of ascending ranges, such as node[1-16,20]");
        }
    }
    Ok(runs)
}

fn push_runs<'a>(entry: &'a str, runs: &mut Vec<Run<'a>>) -> Option<()> {
    let is_name = |part: &str| {
        part.len() <= limits::HOST_NAME
            && !part.contains(['[', ']'])
            && !part.contains(char::is_control)
    };
    let Some((prefix, rest)) = entry.split_once('[') else {
        return is_name(entry).then(|| {
            runs.push(Run {
                prefix: entry,
                ids: None,
                width: 0,
                suffix: "",
            })
        });
    };
    let (ranges, suffix) = rest
        .split_once(']')
        .filter(|(_, suffix)| is_name(prefix) && is_name(suffix))?;
    for range in ranges.split(',').map(str::trim) {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let ids = Some((super::digits(low)?, super::digits(high)?))
            .filter(|(first, last)| first <= last && low.len() <= 20)?;
        // Padding is per range, as in Flux's own library.
        runs.push(Run {
            prefix,
            ids: Some(ids),
            width: low.len(),
            suffix,
        });
    }
    Some(())
}

/// A name as its prefix and its trailing number, if it has one.
pub fn split_number(name: &str) -> (&str, Option<u64>) {
    let length = name
        .bytes()
        .rev()
        .take(18)
        .take_while(u8::is_ascii_digit)
        .count();
    let (prefix, number) = name.split_at(name.len() - length);
    (prefix, number.parse().ok())
}

/// A hostlist or an idset, cut short at a comma if it is longer than `width`.
pub fn abridged(list: String, width: usize) -> String {
    match list
        .char_indices()
        .nth(width)
        .and_then(|(end, _)| list[..end].rfind(','))
    {
        Some(end) if list[..end].rfind('[') > list[..end].rfind(']') => {
            format!("{},...]", &list[..end])
        }
        Some(end) => format!("{},...", &list[..end]),
        None => list,
    }
}

/// Whether a name is the one before it with its number raised by one, in as many digits.
pub fn follows(before: &str, name: &str) -> bool {
    let ((prefix, number), (next_prefix, next)) = (split_number(before), split_number(name));
    before.len() == name.len()
        && prefix == next_prefix
        && number.is_some_and(|number| Some(number + 1) == next)
}

/// The hostlist of `hosts`, in their order.
pub fn compress<'a>(hosts: impl IntoIterator<Item = &'a str>) -> String {
    compress_runs(hosts.into_iter().map(|name| (name, 1)))
}

/// The same for runs of so many names, each of which [`follows`] the one before.
pub fn compress_runs<'a>(runs: impl IntoIterator<Item = (&'a str, u64)>) -> String {
    let mut text = String::new();
    let mut runs = runs.into_iter().peekable();
    while let Some((name, count)) = runs.next() {
        if !text.is_empty() {
            text.push(',');
        }
        let (prefix, first) = split_number(name);
        let Some(first) = first else {
            text.push_str(name);
            continue;
        };
        let width = if name[prefix.len()..].starts_with('0') {
            name.len() - prefix.len()
        } else {
            1
        };
        let mut ranges = vec![(first, first + count - 1)];
        while let Some(&(next, count)) = runs.peek()
            && let Some(id) = number_after(prefix, width, next)
        {
            runs.next();
            match ranges.last_mut() {
                Some((_, last)) if *last + 1 == id => *last += count,
                _ => ranges.push((id, id + count - 1)),
            }
        }
        if ranges == [(first, first)] {
            text.push_str(name);
            continue;
        }
        text.push_str(prefix);
        for (index, (first, last)) in ranges.into_iter().enumerate() {
            push_number(&mut text, if index == 0 { '[' } else { ',' }, first, width);
            if last > first {
                push_number(&mut text, '-', last, width);
            }
        }
        text.push(']');
    }
    text
}

fn push_number(text: &mut String, mark: char, number: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    text.push(mark);
    text.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
    text.push_str(digits);
}

/// The number of a host that has this prefix and is padded to this width.
fn number_after(prefix: &str, width: usize, host: &str) -> Option<u64> {
    let digits = host.strip_prefix(prefix)?;
    let padded_alike = digits.len() == width || (digits.len() > width && !digits.starts_with('0'));
    if !padded_alike || digits.len() > 18 {
        return None;
    }
    digits.bytes().try_fold(0, |number: u64, digit| {
        digit
            .is_ascii_digit()
            .then(|| 10 * number + u64::from(digit - b'0'))
    })
}
