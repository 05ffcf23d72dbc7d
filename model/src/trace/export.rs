//! The commands that export a whole site's history.

/// Without `-a` and `-S` it lists only the caller's jobs of today, and without `-D` only a requeued job's last run.
pub(super) const SACCT: &str = "sacct -a -X -D -P -S 2000-01-01 -o JobID,Partition,Submit,Start,Elapsed,Timelimit,NNodes,NCPUS,State";

/// Without `-A` and `-c 0` it lists only the caller's jobs, and at most [`FLUX_DEFAULT_COUNT`].
pub(super) const FLUX: &str = "flux jobs -A -a -c 0 --json";

pub(super) const FLUX_DEFAULT_COUNT: usize = 1000;

pub(super) fn either() -> String {
    format!("export a history with `{FLUX}` or `{SACCT}`")
}
