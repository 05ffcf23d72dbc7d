//! Which column of a table holds what.

use csv::StringRecord;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Id,
    RawId,
    Submit,
    Start,
    End,
    Elapsed,
    LimitInMinutes,
    LimitInSeconds,
    Nodes,
    Cores,
    Gpus,
    Queue,
    State,
    NodeList,
    Dw,
    RabbitGib,
}

/// The headings of each field, the best first, in lower case and without punctuation.
const HEADINGS: [(Field, &str); 16] = [
    (Field::Id, "jobid jobidraw id name"),
    (Field::RawId, "jobidraw"),
    (Field::Submit, "submit submittime queuedtimestamp tsubmit"),
    (Field::Start, "start starttime starttimestamp"),
    (Field::End, "end endtime endtimestamp"),
    (Field::Elapsed, "elapsedraw elapsed runtime runtimeseconds"),
    // At its default width, sacct cuts the heading TimelimitRaw.
    (Field::LimitInMinutes, "timelimit timelimitraw timelimitr"),
    (Field::LimitInSeconds, "walltimeseconds walltime duration"),
    (
        Field::Nodes,
        "allocnodes nnodes nodes nodesused reqnodes nodesrequested",
    ),
    (Field::Cores, "ncpus alloccpus ncores cores cpus reqcpus"),
    (Field::Gpus, "ngpus gpus"),
    (Field::Queue, "partition queue queuename"),
    (Field::State, "state"),
    (Field::NodeList, "nodelist"),
    (Field::Dw, "dw"),
    (Field::RabbitGib, "rabbitstoragegib rabbitgib ssdgib"),
];

/// The columns of `sacct` that a user or an administrator fills in.
const FREE_TEXT: &str = "jobname submitline comment admincomment systemcomment constraints container extra workdir stdin stdout stderr wckey licenses";

pub(super) struct Columns {
    header: StringRecord,
    plain: Vec<String>,
    positions: [Option<usize>; HEADINGS.len()],
}

fn plain(heading: &str) -> String {
    let letters = heading.chars().filter(char::is_ascii_alphanumeric);
    letters.map(|letter| letter.to_ascii_lowercase()).collect()
}

impl Columns {
    /// `None` unless the row looks like a header of jobs.
    pub fn find(header: StringRecord) -> Option<Self> {
        let plain: Vec<_> = header.iter().map(plain).collect();
        let position = |name: &str| plain.iter().position(|heading| heading == name);
        let mut positions = [None; HEADINGS.len()];
        for (field, names) in HEADINGS {
            positions[field as usize] = names.split(' ').find_map(position);
        }
        // ALCF identifies a job by its JOB_NAME.
        if position("queuedtimestamp").is_some() {
            let id = &mut positions[Field::Id as usize];
            *id = id.or(position("jobname")).or(position("cobaltjobid"));
        }
        let is_header = header.len() > 2 && positions.iter().flatten().count() > 1;
        let mut columns = Self {
            header,
            plain,
            positions,
        };
        columns.forget(Field::LimitInSeconds, Field::LimitInMinutes);
        is_header.then_some(columns)
    }

    /// Leaves a field unused where a better one says the same.
    fn forget(&mut self, field: Field, better: Field) {
        if self.has(better) {
            self.positions[field as usize] = None;
        }
    }

    pub fn len(&self) -> usize {
        self.header.len()
    }

    pub fn position(&self, field: Field) -> Option<usize> {
        self.positions[field as usize]
    }

    pub fn has(&self, field: Field) -> bool {
        self.position(field).is_some()
    }

    pub fn used(&self) -> impl Iterator<Item = usize> {
        self.positions.into_iter().flatten()
    }

    pub fn heading(&self, field: Field) -> &str {
        self.position(field).map_or("", |at| &self.header[at])
    }

    /// Each heading, and whether its column is used.
    pub fn names(&self) -> impl Iterator<Item = (&str, bool)> {
        let named = self.header.iter().enumerate();
        let named = named.filter(|(_, heading)| !heading.is_empty());
        named.map(|(at, heading)| (heading, self.used().any(|used| used == at)))
    }

    pub fn is_header(&self, row: &StringRecord) -> bool {
        row.iter().map(str::trim).eq(&self.header)
    }

    /// The first thing that a job needs and no column gives.
    pub fn lacking(&self) -> Option<&'static str> {
        let has_span = self.has(Field::Start) && self.has(Field::End);
        let needed = [
            ("the submission time", self.has(Field::Submit)),
            ("the nodes", self.has(Field::Nodes)),
            ("the run time", self.has(Field::Elapsed) || has_span),
        ];
        let lacking = needed.into_iter().find(|(_, is_there)| !is_there);
        lacking.map(|(what, _)| what)
    }

    /// The fields that are read as points in time.
    pub fn instants(&self) -> &'static [Field] {
        if self.has(Field::Elapsed) {
            &[Field::Submit]
        } else {
            &[Field::Submit, Field::Start, Field::End]
        }
    }

    pub fn has_slurm_ids(&self) -> bool {
        let id = self.position(Field::Id);
        id.is_some_and(|at| self.plain[at].starts_with("jobid"))
    }

    /// From the first to the last column whose text may hold a separator.
    pub fn free_text(&self, with_state: bool) -> Option<RangeInclusive<usize>> {
        let is_free = |heading: &String| {
            FREE_TEXT.split(' ').any(|name| name == heading) || (with_state && heading == "state")
        };
        Some(self.plain.iter().position(is_free)?..=self.plain.iter().rposition(is_free)?)
    }
}
