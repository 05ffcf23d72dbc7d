//! The time limit and Ctrl-C.
//!
//! A search stops at its deadline with the best answer so far. Reading has no such answer, and
//! nothing has been written yet, so there the process simply exits.

use crate::{Exit, tell};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use warren_solver::TimeLimit;

/// How long reading may go on past the limit, so that a tiny limit still gets an answer of `unknown`.
const GRACE: Duration = Duration::from_millis(150);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static READING: AtomicBool = AtomicBool::new(true);
static WRITING: AtomicBool = AtomicBool::new(false);

fn give_up(reason: &str) -> ! {
    tell("error", reason);
    std::process::exit(Exit::NoVerdict as i32)
}

/// When the whole command is to end.
#[derive(Clone, Copy)]
pub struct Timer(Option<Instant>);

impl Timer {
    /// What is left for a search, which from here on has an answer to give when it is stopped.
    pub fn search(self) -> TimeLimit {
        finished_reading();
        TimeLimit {
            time: self
                .0
                .map(|end| end.saturating_duration_since(Instant::now())),
            interrupt: Some(INTERRUPTED.clone()),
        }
    }
}

/// Starts the clock and listens for Ctrl-C.
pub fn begin(limit: Option<Duration>) -> Timer {
    // Without a handler, Ctrl-C just ends the process.
    let _ = ctrlc::set_handler(|| {
        if (INTERRUPTED.swap(true, SeqCst) || READING.load(SeqCst)) && !WRITING.load(SeqCst) {
            give_up("interrupted");
        }
    });
    if let Some(limit) = limit {
        let _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(limit.saturating_add(GRACE));
            if READING.load(SeqCst) {
                give_up("the time limit came while the input was being read\n  help: raise --time-limit");
            }
        });
    }
    Timer(limit.and_then(|limit| Instant::now().checked_add(limit)))
}

pub fn finished_reading() {
    READING.store(false, SeqCst);
}

/// Runs `write` to its end whatever happens, so that no file is left half made.
pub fn undisturbed<T>(write: impl FnOnce() -> T) -> T {
    WRITING.store(true, SeqCst);
    let result = write();
    WRITING.store(false, SeqCst);
    result
}
