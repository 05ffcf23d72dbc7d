//! How little hardware holds all these jobs, or how much is spare?

use super::Run;
use super::ladder::{Find, Ladder, Rung, Witness};
use super::lose::without;
use super::member::{Candidate, Member};
use super::packing::{Packing, Placed};
use super::rejected::exceeded;
use crate::bounds::{Binding, Infeasible, Totals};
use crate::choices::{Search, refuted};
use crate::{Error, explain};
use serde::Serialize;
use std::sync::Arc;
use warren_model::machine::ChassisId;
use warren_model::plan::{Stop, Why};

use warren_model::syntax::counted;
use warren_model::workload::Job;
use warren_model::{Cluster, InputError, Status};

#[derive(Debug, Clone, Serialize)]
pub struct Size {
    pub kind: &'static str,
    pub version: u32,
    pub find: Find,
    /// `optimal` if the bound is met; `busy` or `never` if no value holds the jobs.
    pub status: Status,
    /// What ended the search short of the bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Stop>,
    /// It holds all the jobs, as `placed` shows.
    pub value: Option<u64>,
    /// No value beyond this one does.
    pub bound: Option<u64>,
    /// The placed jobs that do not have their wanted layout.
    pub departed: u64,
    /// The failure that `placed` or `why` is for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<Arc<str>>,
    pub binding: Vec<Binding>,
    pub why: Option<Why>,
    pub placed: Vec<Placed>,
    /// The machine that `placed` is on.
    #[serde(skip)]
    pub cluster: Option<Cluster>,
}

impl Size {
    fn unknown(find: Find) -> Self {
        Self {
            kind: "Size",
            version: 1,
            find,
            status: Status::Unknown,
            stopped: None,
            value: None,
            bound: None,
            departed: 0,
            lost: Vec::new(),
            binding: Vec::new(),
            why: None,
            placed: Vec::new(),
            cluster: None,
        }
    }
}

/// Finds the smallest machine that holds all the jobs at once, or the most that can be spared.
pub fn size(cluster: &Cluster, jobs: &[Job], find: Find, run: &Run<'_>) -> Result<Size, Error> {
    let clock = run.limit.start();
    let mut ladder = Ladder::new(cluster, jobs, find, run, clock.deadline().share(0.9))
        .ok_or_else(|| {
            InputError::new(
                "the machine has no working rabbit to size",
                "give --cluster a machine with rabbits",
            )
        })?;
    check_question(&ladder, jobs)?;
    let mut is_exhaustive = true;
    if find == Find::Chassis {
        let Rung { cluster, jobs, .. } = ladder.at(1)?;
        let enough = ladder.template.enough(
            &cluster,
            jobs.iter().map(|job| (&**job, job.copies)),
            run.lose,
        );
        (is_exhaustive, ladder.top) = (enough <= ladder.top, enough.min(ladder.top));
    }
    let climb = ladder.search()?;
    ladder.deadline = clock.deadline();
    let (bound, stopped) = (
        ladder.bound(&climb),
        Some(clock.blame(climb.stopped.unwrap_or(Stop::Methods))),
    );
    match (climb.best, climb.refuted) {
        (Some((step, witness)), _) => {
            let (value, limit) = (ladder.value(step), ladder.value(bound));
            let status = if value == limit {
                Status::Optimal
            } else {
                super::status(bound, step, true)?
            };
            let stopped = if status == Status::Optimal {
                None
            } else {
                stopped
            };
            Ok(Size {
                status,
                stopped,
                value: Some(value),
                bound: Some(limit),
                ..shown(witness, &ladder)?
            })
        }
        (None, Some((step, proof))) if step == ladder.top => {
            refusal(&ladder, jobs, proof, is_exhaustive)
        }
        (None, _) => Ok(Size {
            stopped,
            bound: Some(ladder.value(bound)),
            ..Size::unknown(find)
        }),
    }
}

fn check_question(ladder: &Ladder<'_>, jobs: &[Job]) -> Result<(), InputError> {
    let names_hosts = |job: &&Job| {
        !job.request.mounts.is_empty()
            || job
                .request
                .filters
                .iter()
                .any(|filter| filter.constraint.names_hosts())
    };
    if let (Find::Chassis, Some(job)) = (ladder.find, jobs.iter().find(names_hosts)) {
        let problem = format!(
            "{} is tied to particular hosts, which a machine of another size lacks",
            job.request.name
        );
        return Err(InputError::new(
            problem,
            "remove its host constraint or persistentdw",
        ));
    }
    let has_nodes = |job: &Arc<Candidate>| {
        job.forms.is_empty() || job.forms.iter().all(|form| form.least_nodes() > 0)
    };
    if ladder.find == Find::PerNode && !ladder.at(ladder.top)?.jobs.iter().any(has_nodes) {
        return Err(InputError::new(
            "no job needs a compute node, so there is no size per node",
            "give a job `nodes`",
        ));
    }
    Ok(())
}

fn names(cluster: &Cluster, rabbits: &[ChassisId]) -> Vec<Arc<str>> {
    rabbits
        .iter()
        .map(|&rabbit| cluster.machine.chassis_name(rabbit))
        .collect()
}

/// The part of an answer that shows the jobs in place.
fn shown(
    Witness {
        cluster,
        lost,
        members,
        placed,
        filled,
    }: Witness,
    ladder: &Ladder<'_>,
) -> Result<Size, Error> {
    let mut packing = Packing {
        copies: members.iter().map(Member::copies).collect(),
        placed,
        ..Packing::new(&members, &filled, ladder.deadline.share(0.5))
    };
    packing.regroup(&cluster);
    packing.compact();
    let totals = Totals::new(
        &cluster,
        members.iter().map(|member| &member.candidate.forms[..]),
        ladder.deadline,
    );
    Ok(Size {
        departed: packing.departed(),
        lost: names(&cluster, &lost),
        binding: totals.binding(&packing.copies),
        placed: packing.plans(&cluster)?,
        cluster: Some(cluster),
        ..Size::unknown(ladder.find)
    })
}

/// The answer where no step holds the jobs. Lost rabbits count as hardware that is down.
fn refusal(
    ladder: &Ladder<'_>,
    jobs: &[Job],
    _: Infeasible,
    is_exhaustive: bool,
) -> Result<Size, Error> {
    let now = obstacle(ladder, &ladder.at(ladder.top)?);
    if ladder.find == Find::Chassis {
        return if is_exhaustive || now.is_lasting {
            Ok(Size {
                status: Status::Never,
                ..now.size
            })
        } else {
            Err(outgrown(ladder, &now.size).into())
        };
    }
    let (idle, intact) = (
        ladder.cluster.idle(),
        Run {
            lose: 0,
            ..ladder.run.clone()
        },
    );
    let Some(ever) = Ladder::new(&idle, jobs, ladder.find, &intact, ladder.deadline) else {
        return Ok(now.size);
    };
    let climb = ever.search()?;
    Ok(match climb.best {
        Some(_) => Size {
            status: Status::Busy,
            ..now.size
        },
        None if ever.bound(&climb) > ever.top => Size {
            status: Status::Never,
            ..obstacle(&ever, &ever.at(ever.top)?).size
        },
        None => Size {
            stopped: climb.stopped,
            ..now.size
        },
    })
}

fn outgrown(ladder: &Ladder<'_>, size: &Size) -> InputError {
    let causes = size
        .why
        .iter()
        .flat_map(|why| &why.causes)
        .map(|cause| format!("; {}", cause.message));
    let problem = format!(
        "the jobs need more than {}, the most that is tried{}",
        counted(ladder.top, "chassis"),
        String::from_iter(causes)
    );
    InputError::new(problem, "size a part of the workload")
}

struct Obstacle {
    size: Size,
    /// One job does not fit by itself, and more chassis could not help it.
    is_lasting: bool,
}

/// What keeps the jobs from the top step: one of them by itself, or else their totals.
fn obstacle(ladder: &Ladder<'_>, rung: &Rung) -> Obstacle {
    let (deadline, mut size) = (ladder.deadline, Size::unknown(ladder.find));
    for lost in rung
        .failures
        .scenarios
        .iter()
        .take_while(|_| !deadline.has_passed())
    {
        let cluster = without(&rung.cluster, lost);
        for job in rung.jobs.iter().take_while(|_| !deadline.has_passed()) {
            let Some(proof) = refuted(&Search::new(&cluster, &job.request, deadline).fits()) else {
                continue;
            };
            let mut why = explain::why(&cluster, &job.request, proof, &cluster, deadline);
            for cause in &mut why.causes {
                cause.message = format!("{}: {}", job.request.name, cause.message);
            }
            let is_lasting = ladder
                .template
                .enough(&cluster, [(&**job, 1)], ladder.run.lose)
                <= ladder.top;
            return Obstacle {
                size: Size {
                    why: Some(why),
                    lost: names(&cluster, lost),
                    ..size
                },
                is_lasting,
            };
        }
        let totals = rung.totals(&cluster, deadline);
        let is_over = totals.check(&rung.copies()).is_err();
        if is_over || size.why.is_none() {
            (size.binding, size.lost) = (totals.binding(&rung.copies()), names(&cluster, lost));
            let over = size
                .binding
                .first()
                .filter(|over| over.needed > over.available);
            let cause = |over| exceeded("the jobs do not fit together", over);
            size.why = Some(Why {
                causes: over.map(cause).into_iter().collect(),
                fixes: Vec::new(),
                incomplete: over.is_none(),
            });
        }
        if is_over {
            break;
        }
    }
    Obstacle {
        size,
        is_lasting: false,
    }
}
