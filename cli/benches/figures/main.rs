//! Measures every figure in docs/benchmarks.md, and prints that page's table.
//!
//! Arguments name the sections to run; with none, all run, and `quick` is about a minute's worth.
//! `WARREN_SEED` picks other inputs, `WARREN_DATA` adds the traces, `WARREN_FLUXION` (the path of
//! resource-query) adds Fluxion, and `WARREN_BASELINE` (that of an earlier warren) adds that.

mod inputs;
mod launcher;
mod layouts;
mod loading;
mod messy;
mod planning;
mod replays;
mod solving;
mod streams;

use itertools::Itertools;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Section = fn(&mut Bench);

const SECTIONS: &[(&str, Section)] = &[
    ("solve", solving::solve),
    ("trees", solving::trees),
    ("explain", solving::explain),
    ("commands", solving::commands),
    ("load", loading::load),
    ("fit", planning::fit),
    ("pack", planning::pack),
    ("size", planning::size),
    ("messy-fit", messy::fit),
    ("messy-pack", messy::pack),
    ("messy-size", messy::size),
    ("limits", messy::limits),
    ("streams", streams::streams),
    ("cold", streams::cold),
    ("replay", replays::year),
    ("queue", replays::queue),
    ("layouts", layouts::layouts),
    ("launcher", launcher::decisions),
];

/// They run without peers, and without their tenfold inputs.
const QUICK: [&str; 7] = [
    "trees", "explain", "load", "fit", "streams", "replay", "queue",
];

struct Bench {
    is_quick: bool,
    folder: tempfile::TempDir,
    random: ChaCha8Rng,
}

/// One run of the binary.
struct Process {
    seconds: f64,
    megabytes: f64,
    stdout: String,
}

impl Bench {
    fn write(&self, name: &str, content: &str) -> String {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    /// Runs a program under GNU time. A child that this process forked itself would report our memory.
    fn measure(&self, program: &Path, arguments: &[&str], stdin: Stdio) -> Process {
        let memory = self.folder.path().join("memory");
        let mut command = Command::new("/usr/bin/time");
        command
            .args(["-q", "-f", "%M", "-o"])
            .args([&memory, program])
            .args(arguments)
            .current_dir(self.folder.path())
            .stdin(stdin);
        let (output, seconds) = timed(|| {
            command
                .output()
                .expect("the benchmark needs GNU time at /usr/bin/time")
        });
        assert!(
            matches!(output.status.code(), Some(0 | 1 | 3)),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        let kibibytes: f64 = std::fs::read_to_string(memory)
            .unwrap()
            .trim()
            .parse()
            .unwrap();
        Process {
            seconds,
            megabytes: kibibytes * 1024.0 / 1e6,
            stdout: String::from_utf8(output.stdout).unwrap(),
        }
    }

    /// A program to compare with.
    fn peer(&self, variable: &str) -> Option<PathBuf> {
        if self.is_quick {
            None
        } else {
            outside(variable)
        }
    }

    /// How many times faster than the baseline a run was, in words too.
    fn gain(&self, arguments: &[&str], seconds: f64) -> (f64, String) {
        let Some(baseline) = self.peer("WARREN_BASELINE") else {
            return (f64::INFINITY, String::new());
        };
        let before = self.measure(&baseline, arguments, Stdio::null()).seconds;
        (
            before / seconds,
            format!("; baseline {}: **{:.1}x**", time(before), before / seconds),
        )
    }

    fn warren(&self, arguments: &[&str]) -> Process {
        self.measure(
            Path::new(env!("CARGO_BIN_EXE_warren")),
            arguments,
            Stdio::null(),
        )
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64())
}

fn outside(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).or_else(|| {
        eprintln!("skipped: {variable} is not set");
        None
    })
}

fn median(values: &[f64]) -> f64 {
    values
        .iter()
        .copied()
        .sorted_by(f64::total_cmp)
        .nth(values.len() / 2)
        .unwrap()
}

fn worst(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}

fn time(seconds: f64) -> String {
    match seconds {
        ..0.001 => format!("{:.0} µs", seconds * 1e6),
        ..0.01 => format!("{:.2} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.1} s"),
    }
}

fn row(what: &str, measured: &str, target: &str, met: bool) {
    println!(
        "| {what} | {measured} | {target}{} |",
        if met { "" } else { " **missed**" }
    );
}

fn main() {
    let mut chosen = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect_vec();
    let is_quick = chosen == ["quick"];
    if is_quick {
        chosen = QUICK.map(String::from).into();
    }
    for name in &chosen {
        assert!(
            SECTIONS.iter().any(|(known, _)| known == name),
            "no section is named {name}"
        );
    }
    let seed = std::env::var("WARREN_SEED").map_or(2027, |seed| seed.parse().unwrap());
    println!("| what | measured | target |\n|---|---|---|");
    for (_, section) in SECTIONS
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|choice| choice == name))
    {
        section(&mut Bench {
            is_quick,
            folder: tempfile::tempdir().unwrap(),
            random: ChaCha8Rng::seed_from_u64(seed),
        });
    }
}
