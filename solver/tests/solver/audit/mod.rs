//! Replays drawn jobs, rebuilds the machine at each event, and judges what started and what did not.

mod moment;
mod trace;

pub use moment::Moment;

use crate::answers;
use crate::cases::Job;
use crate::cases::site::Site;
use crate::property::Case;
use itertools::Itertools;
use trace::{Replayed, Start, Trace};
use warren_model::machine::Holding;
use warren_model::{Cluster, Plan, Status};
use warren_solver::replay::Policy;

/// Says what fits, without regard to the replay.
pub trait Judge {
    /// `None` if it cannot tell.
    fn fits(&self, now: &Moment<'_>, job: &Job) -> Option<bool>;

    /// `is_best` if the job is owed its best placement.
    fn assert_valid(&self, now: &Moment<'_>, job: &Job, plan: &Plan, is_best: bool);
}

struct Audit<'a> {
    base: &'a Cluster,
    trace: &'a Trace,
    /// In the order that they happened.
    starts: &'a [Start],
    judge: &'a dyn Judge,
}

impl Audit<'_> {
    fn job(&self, job: usize) -> &Job {
        &self.trace.jobs[job].job
    }

    fn empty(&self) -> Moment<'_> {
        Moment {
            base: self.base,
            held: Vec::new(),
            lost: Vec::new(),
        }
    }

    /// The machine at `now` after so many starts, and what a scheduler then expects of it `later`.
    fn foreseen(&self, starts: usize, now: u64, later: u64) -> Moment<'_> {
        let running = self.starts[..starts].iter();
        let running = running.filter(|start| start.end > now && start.expected_end > later);
        let outages = self.trace.outages.iter();
        let outages = outages.filter(|outage| outage.from <= now && later < outage.to);
        Moment {
            held: running.map(|start| &start.holding).collect(),
            lost: outages.map(|outage| outage.rabbit).collect(),
            ..self.empty()
        }
    }

    fn moment(&self, starts: usize, now: u64) -> Moment<'_> {
        self.foreseen(starts, now, now)
    }

    /// Jobs that never start are rejected as soon as they come first, so they are in no one's way.
    fn waiting(&self, starts: usize, now: u64) -> Vec<usize> {
        let later = self.starts[starts..].iter().map(|start| start.job);
        let submitted = later.filter(|&job| self.trace.jobs[job].submit <= now);
        submitted.sorted().collect()
    }

    /// A job that will be rejected keeps its place until it comes first.
    fn is_within_depth(&self, starts: usize, first: usize, job: usize) -> bool {
        let has_started = |other| self.starts[..starts].iter().any(|start| start.job == other);
        let ahead = (first..job).filter(|&other| !has_started(other)).count() as u64;
        self.trace.depth.is_none_or(|depth| ahead < depth)
    }

    /// The earliest time at which the first waiting job is sure to fit.
    fn reserved_time(&self, starts: usize, now: u64, first: usize) -> Option<u64> {
        let running = self.starts[..starts].iter().filter(|start| start.end > now);
        let returns = self.trace.outages.iter().map(|outage| outage.to);
        let times = running.map(|start| start.expected_end).chain(returns);
        for time in times.filter(|&time| time > now).sorted().dedup() {
            let future = self.foreseen(starts, now, time);
            if self.judge.fits(&future, self.job(first))? {
                return Some(time);
            }
        }
        panic!("job{first} fits at no time, but was not rejected at {now}")
    }

    fn assert_only_misfits_are_rejected(&self) -> Option<()> {
        for job in 0..self.trace.jobs.len() {
            let ran = self.starts.iter().any(|start| start.job == job);
            let fits = self.judge.fits(&self.empty(), self.job(job))?;
            assert_eq!(ran, fits, "whether job{job} ran, and whether it fits");
        }
        Some(())
    }

    /// Returns whether it passed a waiting job.
    fn assert_start_was_fair(&self, index: usize) -> Option<bool> {
        let Start { job, time, .. } = self.starts[index];
        assert!(self.trace.jobs[job].submit <= time);
        let first = self.waiting(index, time)[0];
        let (before, plan) = (self.moment(index, time), &self.starts[index].plan);
        self.judge
            .assert_valid(&before, self.job(job), plan, job == first);
        if job == first {
            return Some(false);
        }
        assert_eq!(
            self.trace.policy,
            Policy::Easy,
            "job{job} passed job{first}"
        );
        assert!(
            self.is_within_depth(index, first, job),
            "job{job} was too far back"
        );
        self.assert_does_not_fit(index, time, first)?;
        let reserved = self.reserved_time(index, time, first)?;
        let future = self.foreseen(index + 1, time, reserved);
        assert!(
            self.judge.fits(&future, self.job(first))?,
            "job{job} started at {time}, and keeps job{first} from starting at {reserved}"
        );
        Some(true)
    }

    fn assert_does_not_fit(&self, starts: usize, now: u64, first: usize) -> Option<()> {
        let fits = self
            .judge
            .fits(&self.moment(starts, now), self.job(first))?;
        assert!(!fits, "job{first} is first at {now} and fits, but waits");
        Some(())
    }

    /// Returns whether some job fits, and waits only because it would be in the way.
    fn assert_none_was_skipped(&self, now: u64) -> Option<bool> {
        let starts = self.starts.partition_point(|start| start.time <= now);
        let waiting = self.waiting(starts, now);
        let Some((&first, others)) = waiting.split_first() else {
            return Some(false);
        };
        self.assert_does_not_fit(starts, now, first)?;
        let mut any = false;
        if self.trace.policy == Policy::Easy {
            for &job in others {
                // Its turn comes before that of the jobs behind it.
                let is_ahead = |start: &&Start| start.time < now || start.job < job;
                let turn = self.starts[..starts].iter().take_while(is_ahead).count();
                if self.is_within_depth(turn, first, job) {
                    any |= self.assert_could_not_start(turn, now, first, job)?;
                }
            }
        }
        Some(any)
    }

    /// Returns whether it fits now.
    fn assert_could_not_start(
        &self,
        starts: usize,
        now: u64,
        first: usize,
        job: usize,
    ) -> Option<bool> {
        let moment = self.moment(starts, now);
        if !self.judge.fits(&moment, self.job(job))? {
            return Some(false);
        }
        let reserved = self.reserved_time(starts, now, first)?;
        assert!(
            now + self.trace.jobs[job].duration > reserved,
            "job{job} waits at {now}, but fits and would end before job{first} starts at {reserved}"
        );
        // Metadata goes where there has been the least, so the jobs that have ended count too.
        let mut cluster = moment.cluster();
        for ended in self.starts[..starts]
            .iter()
            .filter(|start| start.end <= now)
        {
            let receipt = cluster.take(Holding {
                allocations: ended.holding.allocations.clone(),
                ..Holding::default()
            });
            cluster.release(receipt);
        }
        let best = answers::solve(&cluster, self.job(job));
        if best.status != Status::Optimal {
            return None;
        }
        let holding = best.holding(&self.base.machine).unwrap();
        let mut future = self.foreseen(starts, now, reserved);
        future.held.push(&holding);
        assert!(
            !self.judge.fits(&future, self.job(first))?,
            "job{job} waits at {now}, but its best placement lets job{first} start at {reserved}"
        );
        Some(true)
    }

    fn events(&self) -> Vec<u64> {
        let submits = self.trace.jobs.iter().map(|job| job.submit);
        let ends = self.starts.iter().map(|start| start.end);
        let outages = self.trace.outages.iter();
        let outages = outages.flat_map(|outage| [outage.from, outage.to]);
        submits
            .chain(ends)
            .chain(outages)
            .sorted()
            .dedup()
            .collect()
    }
}

/// `None` if the replay ran out of time, or the judge could not tell.
pub fn audit(case: &mut Case, site: &Site, jobs: Vec<Job>, judge: &dyn Judge) -> Option<()> {
    let (base, trace) = (site.cluster(), Trace::draw(&mut case.draw, site, jobs)?);
    let trace = case.input(trace);
    let Replayed { starts, results } = trace.replay(&base)?;
    case.input(format!("starts: {}", starts.iter().join(", ")));
    let audit = Audit {
        base: &base,
        trace: &trace,
        starts: &starts,
        judge,
    };
    assert_eq!(results.completed, starts.len() as u64);
    assert_eq!(results.undecided, 0, "the replay gave up on some job");
    assert_eq!(results.completed + results.rejected, results.jobs);
    audit.assert_only_misfits_are_rejected()?;
    for index in 0..starts.len() {
        case.mark("backfilled", audit.assert_start_was_fair(index)?);
    }
    for now in audit.events() {
        case.mark("kept out of the way", audit.assert_none_was_skipped(now)?);
    }
    case.mark("waited for bytes", results.blocked.bytes > 0.0);
    case.mark("waited for keys", results.blocked.keys > 0.0);
    case.mark("rejected", results.rejected > 0);
    Some(())
}
