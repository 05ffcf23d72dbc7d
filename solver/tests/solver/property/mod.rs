//! Runs a property on many seeds, and says how to rerun those that break it.

mod inputs;

use crate::cases::Draw;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A run stops once so many seeds have failed.
const MOST_FAILURES: usize = 50;
const FAILURES_IN_FULL: usize = 5;

/// One seed's case.
pub struct Case {
    pub draw: Draw,
    inputs: Vec<String>,
    kinds: BTreeSet<&'static str>,
}

impl Case {
    /// Records something to print if the case fails.
    pub fn input<T: Display>(&mut self, input: T) -> T {
        self.inputs.push(input.to_string());
        input
    }

    /// Counts the case as of a kind, if it is.
    pub fn mark(&mut self, kind: &'static str, is: bool) {
        if is {
            self.kinds.insert(kind);
        }
    }
}

#[derive(Default)]
struct Tally {
    /// The kinds of each case that passed.
    passed: Vec<BTreeSet<&'static str>>,
    skipped: u64,
    failures: Vec<(u64, String)>,
    slowest: (Duration, u64),
}

impl Tally {
    fn percent(&self, kind: &str) -> usize {
        let cases = self.passed.iter().filter(|kinds| kinds.contains(kind));
        100 * cases.count() / self.passed.len().max(1)
    }

    fn summary(&self) -> String {
        let kinds: BTreeSet<_> = self.passed.iter().flatten().collect();
        let (time, seed) = self.slowest;
        let share = |kind: &&str| format!("{kind} {}%", self.percent(kind));
        format!(
            "{} cases passed, {} failed, {} skipped; seed {seed} took {time:.1?}; {}",
            self.passed.len(),
            self.failures.len(),
            self.skipped,
            kinds.into_iter().map(share).join(", ")
        )
    }

    fn report(&self) -> String {
        let in_full = self.failures.iter().take(FAILURES_IN_FULL);
        format!(
            "{}\n\nthese seeds failed: {}\nrerun one with WARREN_SEEDS=0 WARREN_FIRST_SEED=<seed>",
            in_full
                .map(|(seed, text)| format!("seed {seed}: {text}"))
                .join("\n\n"),
            self.failures.iter().map(|(seed, _)| seed).join(" ")
        )
    }
}

fn try_seed(seed: u64, property: &impl Fn(&mut Case) -> Option<()>, tally: &Mutex<Tally>) {
    let mut case = Case {
        draw: Draw::new(seed),
        inputs: Vec::new(),
        kinds: BTreeSet::new(),
    };
    let start = Instant::now();
    let outcome = catch_unwind(AssertUnwindSafe(|| property(&mut case)));
    let mut tally = tally.lock().unwrap();
    tally.slowest = tally.slowest.max((start.elapsed(), seed));
    match outcome {
        Ok(Some(())) => tally.passed.push(case.kinds),
        Ok(None) => tally.skipped += 1,
        Err(panic) => {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let message = formatted.or(panic.downcast_ref::<&str>().copied());
            let (message, inputs) = (message.unwrap_or("a panic"), case.inputs.join("\n"));
            tally.failures.push((seed, format!("{message}\n{inputs}")));
        }
    }
}

/// Tries a property on `usual` seeds. It panics to fail, and returns `None` to skip a case.
///
/// `common` has the least percentage of the cases that must be of each kind, so that a change to
/// the generator cannot leave the property with nothing to test.
pub fn check<P>(usual: u64, common: &[(&str, usize)], property: P)
where
    P: Fn(&mut Case) -> Option<()> + Sync,
{
    let (seeds, tally) = (Mutex::new(crate::seeds(usual)), Mutex::default());
    let next = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next() {
            try_seed(seed, &property, &tally);
            if tally.lock().unwrap().failures.len() >= MOST_FAILURES {
                break;
            }
        }
    };
    // Not on rayon's threads, where a waiting solver would take up another seed on its own time limit.
    std::thread::scope(|scope| {
        for _ in 0..rayon::current_num_threads() {
            scope.spawn(work);
        }
    });
    let mut tally: Tally = tally.into_inner().unwrap();
    tally.failures.sort();
    let name = std::any::type_name::<P>().trim_end_matches("::{{closure}}");
    println!("{name}: {}", tally.summary());
    assert!(tally.failures.is_empty(), "{}", tally.report());
    if crate::seeds(usual).count() as u64 >= usual {
        assert!(
            tally.passed.len() as u64 > tally.skipped / 3,
            "too many cases were skipped"
        );
        for &(kind, least) in common {
            assert!(tally.percent(kind) >= least, "too few cases are {kind:?}");
        }
    }
}
