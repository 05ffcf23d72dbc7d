//! Charts of a replay. Dashes and shapes tell the series apart as well as colour does.

use super::map::colour;
use super::page::svg;
use crate::text::duration;
use itertools::Itertools;
use maud::{Markup, html};
use warren_solver::replay::{Percentiles, Results, Sample};

pub const MOST_SERIES: usize = 4;
const DASHES: [&str; MOST_SERIES] = ["none", "7 3", "2 3", "10 3 2 3"];
const WIDTH: usize = 1140;
const TICKS: usize = 4;

pub fn series(results: &Results, value: fn(&Sample) -> f64) -> Vec<(f64, f64)> {
    results
        .timeline
        .iter()
        .map(|sample| (sample.time, value(sample)))
        .collect()
}

pub fn whole(value: f64) -> String {
    format!("{}", (value * 100.0).round() / 100.0)
}

/// The least of 1, 2, 4 and 8 times a power of ten that reaches `value`.
fn ceiling(value: f64) -> f64 {
    let power = 10f64.powf(value.max(1e-3).log10().floor());
    [1.0, 2.0, 4.0, 8.0]
        .into_iter()
        .map(|step| step * power)
        .find(|&top| top >= value)
        .unwrap_or(10.0 * power)
}

/// Values over time.
pub fn lines(series: &[(String, Vec<(f64, f64)>)], spell: fn(f64) -> String) -> Markup {
    let (left, top, height) = (56.0, 28.0, 170.0);
    let points = || series.iter().flat_map(|(_, points)| points);
    let (end, highest) = (
        points().map(|point| point.0).fold(1.0, f64::max),
        ceiling(points().map(|point| point.1).fold(0.0, f64::max)),
    );
    let (x, y) = (
        |time: f64| left + time / end * (WIDTH as f64 - left - 30.0),
        |value: f64| top + height * (1.0 - value / highest),
    );
    let content = html! {
        @for part in (0..=TICKS).map(|tick| tick as f64 / TICKS as f64) {
            path.axis d=(format!("M{left} {:.1}H{:.1}", y(part * highest), x(end))) {}
            text.end x=(left - 6.0) y=(y(part * highest) + 4.0) { (spell(part * highest)) }
            text.id x=(x(part * end).round()) y=(top + height + 16.0) { (duration(part * end)) }
        }
        @for (index, ((name, points), dashes)) in series.iter().zip(DASHES).enumerate() {
            @let legend = left as usize + index * (WIDTH - 60) / MOST_SERIES;
            g class=(colour(index)) stroke-dasharray=(dashes) {
                polyline.series points=(points.iter().map(|&(time, value)| format!("{:.1},{:.1}", x(time), y(value))).join(" ")) {}
                path.series d=(format!("M{legend} 10h28")) {}
            }
            text x=(legend + 34) y="14" { (name) }
        }
    };
    svg(
        WIDTH,
        (top + height) as usize + 24,
        1.0,
        "A chart over time",
        content,
    )
}

/// Wait percentiles, one row each, on a scale of logarithms.
pub fn waits(rows: &[(String, Percentiles)]) -> Markup {
    let left = 20.0
        + 6.2
            * rows
                .iter()
                .map(|(name, _)| name.chars().count().min(70))
                .max()
                .unwrap_or(0) as f64;
    let longest = rows
        .iter()
        .map(|(_, waits)| waits.max)
        .fold(600.0, f64::max);
    let x = |seconds: f64| {
        (left + (seconds / 10.0).ln_1p() / (longest / 10.0).ln_1p() * (WIDTH as f64 - left - 30.0))
            .round()
    };
    let bottom = 30 + 24 * rows.len();
    let content = html! {
        text x=(left) y="12" { "The dot is the median. The thick bar ends at the 90th percentile, the thin one at the 99th, and the tick is the longest wait." }
        @for (seconds, name) in [(0.0, "0"), (60.0, "1m"), (600.0, "10m"), (3600.0, "1h"), (21600.0, "6h"), (86400.0, "1d"), (604_800.0, "7d"), (2_592_000.0, "30d"), (31_536_000.0, "1y")] {
            @if seconds <= longest { path.axis d=(format!("M{} 22V{bottom}", x(seconds))) {} text.id x=(x(seconds)) y=(bottom + 14) { (name) } }
        }
        @for (index, (name, waits)) in rows.iter().enumerate() {
            @let y = 38 + 24 * index;
            text.end x=(left - 12.0) y=(y + 4) { (name) }
            g.job.c0 {
                title { (format!("median {}, p90 {}, p99 {}, longest {}", duration(waits.p50), duration(waits.p90), duration(waits.p99), duration(waits.max))) }
                rect x=(x(waits.p50)) y=(y - 3) width=(x(waits.p90) - x(waits.p50)) height="6" {}
                rect x=(x(waits.p90)) y=(y - 1) width=(x(waits.p99) - x(waits.p90)) height="2" {}
                rect x=(x(waits.max) - 1.0) y=(y - 6) width="2" height="12" {}
                circle cx=(x(waits.p50)) cy=(y) r="6" {}
            }
        }
    };
    svg(WIDTH, bottom + 22, 1.0, "Percentiles of the wait", content)
}
