//! Points in time as Slurm and spreadsheets write them. A column has one spelling.

use crate::Result;
use crate::error::{excerpt, refuse};
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::{Timestamp, tz::Offset};
use std::cmp::Reverse;
use std::ops::Range;

const DATES: [&str; 13] = [
    "%F",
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
const CLOCKS: [&str; 6] = [
    " %H:%M:%S%.f",
    " %H:%M",
    " %I:%M:%S %p",
    " %I:%M %p",
    "T%H:%M:%S",
    "",
];
/// 1990 to 2100, as a spreadsheet counts days.
const SERIAL_DAYS: Range<f64> = 32_874.0..73_051.0;

pub(super) enum Spelling {
    Seconds,
    /// ISO 8601, or else one of these formats.
    Dates(Vec<String>),
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

fn since_epoch(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1000.0
}

/// A time without a zone is taken as UTC, since only differences matter.
fn in_utc(time: DateTime) -> Option<f64> {
    Offset::UTC.to_timestamp(time).ok().map(since_epoch)
}

fn is_iso(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        [b'1' | b'2', _, _, _, b'-', _, _, b'-', ..]
    )
}

fn iso(text: &str) -> Option<f64> {
    let may_have_zone = text
        .get("2024-01-31".len()..)?
        .contains(['Z', 'z', '+', '-']);
    let zoned = may_have_zone.then(|| text.parse().ok()).flatten();
    zoned
        .map(since_epoch)
        .or_else(|| in_utc(text.parse().ok()?))
}

impl Spelling {
    fn of(date: &str) -> Self {
        Self::Dates(CLOCKS.map(|clock| format!("{date}{clock}")).into())
    }

    /// Seconds since the epoch.
    pub fn seconds(&self, text: &str) -> Option<f64> {
        let Self::Dates(formats) = self else {
            return number(text);
        };
        let spelt = |format| strtime::parse(format, text).ok()?.to_datetime().ok();
        let with_century = |time: &DateTime| time.year() >= 1000;
        iso(text).or_else(|| in_utc(formats.iter().find_map(spelt).filter(with_century)?))
    }
}

/// What the cells of a column look like.
#[derive(Default)]
pub(super) struct Survey {
    numbers: usize,
    serial_days: usize,
    /// The first number with a fraction, and its line.
    fraction: Option<(u64, f64)>,
    iso_dates: usize,
    /// The other cells, with their lines.
    others: Vec<(u64, Box<str>)>,
}

/// What one spelling makes of each of the other cells.
type Reading = Vec<Option<f64>>;

impl Survey {
    pub fn add(&mut self, line: u64, cell: &str) {
        if is_iso(cell) {
            self.iso_dates += 1;
        } else if let Some(number) = number(cell) {
            self.numbers += 1;
            self.serial_days += usize::from(SERIAL_DAYS.contains(&number));
            self.fraction = self
                .fraction
                .or(cell.contains('.').then_some((line, number)));
        } else {
            self.others.push((line, cell.into()));
        }
    }

    /// The spelling that most cells have.
    pub fn spelling(&self) -> Result<Spelling> {
        let readings = DATES.map(|date| {
            let spelling = Spelling::of(date);
            Reading::from_iter(self.others.iter().map(|(_, cell)| spelling.seconds(cell)))
        });
        let dates = |at: usize| readings[at].iter().flatten().count();
        let best = (0..DATES.len()).min_by_key(|&at| Reverse(dates(at)));
        let best = best.unwrap_or_default();
        if self.numbers > self.iso_dates + dates(best) {
            return self.as_seconds();
        }
        let mut rivals = readings.iter();
        if let Some(at) = rivals.find_map(|other| dispute(&readings[best], other)) {
            let (line, cell) = &self.others[at];
            refuse!("line {line}: {:?} could have the day or the month first", excerpt(cell); "write times as 2024-01-31T13:00:00");
        }
        Ok(Spelling::of(DATES[best]))
    }

    fn as_seconds(&self) -> Result<Spelling> {
        if let Some((line, number)) = self.fraction.filter(|_| self.serial_days == self.numbers) {
            refuse!("line {line}: {number} could be seconds or a spreadsheet's count of days"; "write times as 2024-01-31T13:00:00, or as whole seconds");
        }
        Ok(Spelling::Seconds)
    }
}

/// The first cell that another spelling reads otherwise, unless the other cells speak only for the best one.
fn dispute(best: &Reading, other: &Reading) -> Option<usize> {
    let pairs = || best.iter().zip(other);
    let for_best = pairs().any(|pair| matches!(pair, (Some(_), None)));
    let for_other = pairs().any(|pair| matches!(pair, (None, Some(_))));
    let differing = pairs().position(|pair| matches!(pair, (Some(a), Some(b)) if a != b));
    differing.filter(|_| for_other || !for_best)
}
