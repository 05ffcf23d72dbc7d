//! Dates and elapsed times as Slurm and spreadsheets write them.

use crate::Result;
use crate::error::{excerpt, refuse};
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::{Timestamp, tz::Offset};

const DATES: [&str; 12] = [
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d %b %Y",
    "%b %d, %Y",
    "%m/%d/%Y",
    "%d/%m/%Y",
    "%m/%d/%y",
    "%d/%m/%y",
    "%d-%m-%Y",
];

/// `[days-]hours:minutes:seconds`, `minutes:seconds`, or a number of `unit` seconds.
pub(super) fn elapsed(text: &str, unit: f64) -> Option<f64> {
    let (days, clock) = text
        .split_once('-')
        .map_or((None, text), |(days, clock)| (Some(days), clock));
    let number = |part: &str| {
        part.trim()
            .parse::<f64>()
            .ok()
            .filter(|number| number.is_finite() && *number >= 0.0)
    };
    let parts = clock.split(':').map(number).collect::<Option<Vec<_>>>()?;
    let seconds = match (days, &parts[..]) {
        (_, [hours, minutes, seconds]) => hours * 3600.0 + minutes * 60.0 + seconds,
        (Some(_), [hours, minutes]) => hours * 3600.0 + minutes * 60.0,
        (Some(_), [hours]) => hours * 3600.0,
        (None, [minutes, seconds]) => minutes * 60.0 + seconds,
        (None, [number]) => number * unit,
        _ => return None,
    };
    Some(days.map_or(Some(0.0), number)? * 86400.0 + seconds)
}

fn seconds(time: DateTime) -> Option<f64> {
    Some(Offset::UTC.to_timestamp(time).ok()?.as_millisecond() as f64 / 1000.0)
}

/// Seconds since the epoch. A time without a zone is taken as UTC, since only differences matter.
fn instant(text: &str, date: &str) -> Option<f64> {
    let zoned = || Some(text.parse::<Timestamp>().ok()?.as_millisecond() as f64 / 1000.0);
    let spelt = || {
        let clocks = [
            " %H:%M:%S%.f",
            " %H:%M",
            " %I:%M:%S %p",
            " %I:%M %p",
            "T%H:%M:%S",
            "",
        ];
        let time = clocks.iter().find_map(|clock| {
            strtime::parse(format!("{date}{clock}"), text)
                .ok()?
                .to_datetime()
                .ok()
        })?;
        if time.year() < 1000 {
            None
        } else {
            seconds(time)
        }
    };
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .or_else(zoned)
        .or_else(|| seconds(text.parse().ok()?))
        .or_else(spelt)
}

/// Reads a column of times in the one spelling that fits them all. Each comes with its line.
pub(super) fn column(cells: &[(u64, &str)]) -> Result<Vec<f64>> {
    // 1990 to 2100, as a spreadsheet counts days.
    let is_serial = |text: &str| {
        text.parse()
            .is_ok_and(|days: f64| (32_874.0..73_051.0).contains(&days))
    };
    if cells.iter().all(|(_, text)| is_serial(text))
        && let Some((line, text)) = cells.iter().find(|(_, text)| text.contains('.'))
    {
        refuse!("line {line}: {text} could be seconds or a spreadsheet's count of days"; "write times as 2024-01-31T13:00:00, or as whole seconds");
    }
    let read = |date: &str| {
        cells
            .iter()
            .map(|(_, text)| instant(text, date))
            .collect::<Option<Vec<_>>>()
    };
    let is_iso = |(_, text): &(u64, &str)| instant(text, "%F").is_some();
    let mut readings = DATES
        .into_iter()
        .take(if cells.iter().all(is_iso) {
            1
        } else {
            DATES.len()
        })
        .filter_map(read);
    let Some(first) = readings.next() else {
        let unread = cells
            .iter()
            .find(|(_, text)| DATES.iter().all(|date| instant(text, date).is_none()));
        let (line, text) = unread
            .or(cells.iter().find(|cell| !is_iso(cell)))
            .copied()
            .unwrap_or_default();
        refuse!("line {line}: {:?} is not a time, or not spelt like the others", excerpt(text); "write times as 2024-01-31T13:00:00, or as seconds");
    };
    if let Some(at) = readings.find_map(|other| first.iter().zip(&other).position(|(a, b)| a != b))
    {
        refuse!("line {}: {:?} could have the day or the month first", cells[at].0, cells[at].1; "write times as 2024-01-31T13:00:00");
    }
    Ok(first)
}
