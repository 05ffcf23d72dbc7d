//! The commands and their flags.

use clap::{Args, Parser, Subcommand, ValueEnum};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;
use warren_model::{Cluster, InputError};

use warren_model::syntax::{Count, parse_duration};
use warren_solver::replay::{Outage, StorageRule};

/// Plans Flux jobs on machines with near-node flash
///
/// warren picks nodes and rabbits together with an integer program, proves its answers, and
/// writes R, Servers and Computes. It works offline, on files.
#[derive(Parser)]
#[command(
    name = "warren",
    version,
    max_term_width = 100,
    after_help = "\
Exit codes: 0 answered; 1 does not fit, or a check failed; 2 bad input; 3 no verdict; 4 a fault in warren.

Examples:
  warren solve -c tuolumne -N 17 --dw '#DW jobdw type=lustre capacity=50TiB name=scratch'
  warren show -c elcapitan"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Where does this job go?
    #[command(after_help = "\
Examples:
  warren solve -c tuolumne -N 64 --dw '#DW jobdw type=xfs capacity=1TiB name=ckpt'
  warren solve -c elcapitan --shape 'slot=100+/[core=24;gpu]' -o json
  warren solve -c site --busy site/running jobspec.yaml breakdown.yaml --out plan")]
    Solve(Solve),
    /// Is this placement, ours or Flux's, valid?
    ///
    /// Give the request that it answers or, for a pack result, the workload. Without either, it is
    /// checked only against the machine.
    #[command(after_help = "\
Examples:
  warren check -c site jobspec.yaml breakdown.yaml --plan plan/plan.json
  warren check -c site --plan plan/R.json --plan plan/servers.yaml")]
    Check(Check),
    /// What does the machine have, and what is free?
    #[command(after_help = "\
Examples:
  warren show -c elcapitan
  warren show -c tuolumne --rabbit 'tuolumne[201-202]' --down tuolumne201")]
    Show(Show),
    /// How many copies fit at once, and what stops the next?
    #[command(after_help = "\
Examples:
  warren fit -c tuolumne -N 8 --dw '#DW jobdw type=xfs capacity=2TiB name=ckpt' --lose 2")]
    Fit(Fit),
    /// Which of these jobs run together, and where?
    #[command(after_help = "\
Examples:
  warren pack -c tuolumne workload.yaml --time-limit 10s --report pack.html")]
    Pack(Pack),
    /// How little hardware holds them all, or how much is spare?
    #[command(after_help = "\
Examples:
  warren size -c chassis=1,nodes=16,cores=96,capacity=30TB workload.yaml --find chassis")]
    Size(Size),
    /// What happens to this trace on this machine?
    #[command(after_help = "\
Examples:
  warren replay -c tuolumne trace.swf --storage share=0.3,type=xfs,per-node=64GiB-1TiB
  warren replay -c tuolumne trace.swf --vary load=1,1.2 --vary as-flux=false,true")]
    Replay(Box<Replay>),
    /// Join the shards of a sweep into one table
    Merge(Merge),
    /// Run a folder of scenarios against their snapshots
    #[command(after_help = "\
Each subfolder with a scenario.txt is one scenario: a comment that says what it shows, then
warren commands, one to a line. They run in that subfolder, and $OUT is a scratch folder.")]
    Test(Test),
    /// Write the Python plugins that let Flux use warren in production
    #[command(after_help = "\
coral2_warren.py starts flux-coral2's service with warren's layouts, warren_validator.py refuses
jobs that can never fit, and warren_request.py adds --warren-request to flux run.")]
    Plugins {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Print the JSON Schema of one of warren's files
    Schema {
        #[arg(value_enum)]
        file: SchemaOf,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page, of warren or of one command
    Man { command: Option<String> },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SchemaOf {
    Plan,
    Machine,
    Workload,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

#[derive(Args)]
#[command(next_help_heading = "Machine")]
pub struct MachineArgs {
    /// A file, a directory, tuolumne, elcapitan, or chassis=200,nodes=16,cores=96,gpus=4,capacity=30TB
    #[arg(short, long, value_name = "SOURCE", required = true)]
    pub cluster: Vec<String>,
    /// What is taken on top of that: R, Servers, plans or pack results
    #[arg(long, value_name = "PATH")]
    pub busy: Vec<PathBuf>,
    /// Nodes or rabbits to treat as down, or a file with their hostlist or R
    #[arg(long, value_name = "HOSTLIST")]
    pub down: Vec<String>,
    /// Forget all that jobs hold; persistent and system storage stay
    #[arg(long)]
    pub idle: bool,
    /// Flux configuration or a storage profile that outranks the one under --cluster
    #[arg(long = "override", value_name = "FILE")]
    pub overrides: Vec<PathBuf>,
    /// The most allocations that one rabbit takes
    #[arg(long, value_name = "N")]
    pub max_allocations: Option<u64>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    #[arg(
        short,
        long,
        value_enum,
        ignore_case = true,
        default_value = "text",
        value_name = "FORMAT",
        help = "How to print the result"
    )]
    pub output: Format,
    /// Also draw it, as a page (.html) or as the map alone (.svg)
    #[arg(long, value_name = "FILE", value_parser = ending_in(&["html", "htm", "svg"]))]
    pub report: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Solving")]
pub struct SolvingArgs {
    /// Stop after this long, with the best answer so far [default: 30s; for replay, none]
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    pub time_limit: Option<f64>,
    /// Predict what today's Flux would do
    #[arg(long)]
    pub as_flux: bool,
    /// The chunks that Fluxion cuts each rabbit into [default: the graph's, else 36]
    #[arg(long, value_name = "N",  value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    pub chunks: Option<u64>,
}

#[derive(Args)]
#[command(next_help_heading = "Request")]
pub struct RequestArgs {
    /// One jobspec and its DirectiveBreakdowns; - is standard input
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Whole nodes: a number, or a range such as 4-16 or 2+
    #[arg(short = 'N', long, value_name = "NODES", value_parser = parsed::<Count>, overrides_with = "nodes")]
    pub nodes: Option<Count>,
    /// Resources as an RFC 46 shape, such as slot=4/node/core=8
    #[arg(long, overrides_with = "shape")]
    pub shape: Option<String>,
    /// A #DW directive, or one of the site's presets
    #[arg(long, value_name = "STRING")]
    pub dw: Vec<String>,
    /// Spread the nodes evenly over this many chassis
    #[arg(long, value_name = "N", overrides_with = "chassis")]
    pub chassis: Option<u64>,
    /// Constrain the nodes with an RFC 35 query, such as 'ssd and not host:node[1-4]'
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
    pub requires: Vec<String>,
    /// Keep the job off these nodes, and its storage off these rabbits
    #[arg(long, value_name = "HOSTLIST")]
    pub exclude: Vec<String>,
    /// Use the nodes, defaults and limits of one of the site's queues
    #[arg(short, long, overrides_with = "queue")]
    pub queue: Option<String>,
    /// The job's duration, with its unit, such as 90m
    #[arg(short = 't', long, value_name = "DURATION", value_parser = with_unit)]
    pub duration: Option<f64>,
    /// Give `across` the most parents, not the fewest
    #[arg(long)]
    pub spread: bool,
    /// The nodes are those of this R; lay out only the storage, within what Fluxion charged
    #[arg(long, value_name = "R")]
    pub on: Option<PathBuf>,
    /// With --on: use any rabbit's free space, for a site that runs without Fluxion's charge
    #[arg(long, requires = "on")]
    pub anywhere: bool,
    /// Give each Lustre file system this many OSTs
    #[arg(long, value_name = "N")]
    pub osts: Option<u64>,
    /// Give each Lustre file system's OSTs this scale, from 1 (fewest) to 10
    #[arg(long, value_name = "S", conflicts_with = "osts")]
    pub scale: Option<u64>,
    /// The job's name, which its Servers and Computes take
    #[arg(long)]
    pub name: Option<String>,
}

#[derive(Args)]
pub struct Solve {
    #[command(flatten)]
    pub request: RequestArgs,
    /// Give R times, starting at these seconds since the epoch or at this RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = instant)]
    pub start: Option<f64>,
    #[command(flatten)]
    pub machine: MachineArgs,
    #[command(flatten)]
    pub solving: SolvingArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Also write plan.json, R.json, servers.yaml, computes.yaml and jobspec.json there
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Leave the choice of nodes to Flux in that jobspec.json
    #[arg(long, requires = "out")]
    pub unpinned: bool,
    /// Also write the integer program (.lp or .mps)
    #[arg(long, value_name = "FILE", value_parser = ending_in(&["lp", "mps"]))]
    pub write_model: Option<PathBuf>,
}

#[derive(Args)]
pub struct Check {
    /// A plan, a pack result, or a bare R and Servers
    #[arg(long, value_name = "PATH", required = true)]
    pub plan: Vec<PathBuf>,
    #[command(flatten)]
    pub request: RequestArgs,
    #[command(flatten)]
    pub machine: MachineArgs,
    #[command(flatten)]
    pub solving: SolvingArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct Show {
    /// Show only these rabbits
    #[arg(long, value_name = "HOSTLIST")]
    pub rabbit: Vec<String>,
    /// Show only the chassis of these nodes
    #[arg(long, value_name = "HOSTLIST")]
    pub host: Vec<String>,
    #[command(flatten)]
    pub machine: MachineArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct Fit {
    /// Answer for the worst N rabbits failing
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub lose: u64,
    #[command(flatten)]
    pub request: RequestArgs,
    #[command(flatten)]
    pub machine: MachineArgs,
    #[command(flatten)]
    pub solving: SolvingArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct Pack {
    /// Jobs as YAML, JSON or JSON Lines; - is standard input
    #[arg(value_name = "WORKLOAD", required = true)]
    pub workload: Vec<PathBuf>,
    #[command(flatten)]
    pub machine: MachineArgs,
    #[command(flatten)]
    pub solving: SolvingArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct Size {
    /// What to find
    #[arg(long, value_enum, value_name = "WHAT")]
    pub find: Find,
    /// Answer for the worst N rabbits failing
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub lose: u64,
    #[command(flatten)]
    pub pack: Pack,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Find {
    /// The fewest chassis
    Chassis,
    /// The fewest bytes per rabbit
    Capacity,
    /// The most bytes per rabbit that can be given away
    Headroom,
    /// The largest xfs per node that every job could add
    PerNode,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Policy {
    Fcfs,
    Easy,
}

#[derive(Args)]
pub struct Replay {
    /// SWF, CSV, sacct output, `flux jobs --json` or a workload file; - is standard input
    pub trace: PathBuf,
    /// First come, first served, or with EASY backfill [default: the site's Fluxion's, else easy]
    #[arg(long, value_enum, ignore_case = true)]
    pub policy: Option<Policy>,
    /// Backfill only among the first N waiting jobs [default: the site's Fluxion's, else all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub queue_depth: Option<u64>,
    /// Give a share of the jobs storage: share=0.3,type=lustre,per-node=64GiB-800GiB
    #[arg(long, value_name = "RULE", value_parser = parsed::<StorageRule>)]
    pub storage: Vec<StorageRule>,
    /// The profile of that storage
    #[arg(long)]
    pub profile: Option<String>,
    /// Seeds the draw of which jobs get storage, and how much
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Submit the jobs this many times as fast
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = factor)]
    pub load: f64,
    /// Multiply each job's nodes
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = factor)]
    pub scale_nodes: f64,
    /// Take rabbits out for a while after the first submission: rabbit[1-4]:2d:60h
    #[arg(long, value_name = "RABBITS:FROM:TO", value_parser = parsed::<Outage>)]
    pub outage: Vec<Outage>,
    /// How many of an SWF trace's processors make a node [default: from its header]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub processors_per_node: Option<u64>,
    /// Sweep capacity, chassis, load, scale-nodes, policy, profile, seed or as-flux
    #[arg(long, value_name = "KEY=A,B,C")]
    pub vary: Vec<String>,
    /// Run only every Nth run of the sweep; number the shards from 0 or from 1
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<(usize, usize)>,
    #[command(flatten)]
    pub machine: MachineArgs,
    #[command(flatten)]
    pub solving: SolvingArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Also write one JSON line for each job that ran, with its plan
    #[arg(long, value_name = "FILE", conflicts_with_all = ["vary", "shard"])]
    pub plans: Option<PathBuf>,
    /// Also write one CSV row for each job that ran
    #[arg(long, value_name = "FILE", conflicts_with_all = ["vary", "shard"])]
    pub csv: Option<PathBuf>,
}

#[derive(Args)]
pub struct Merge {
    /// What `replay --shard -o json` printed, as files or a directory
    #[arg(value_name = "SHARD", required = true)]
    pub shards: Vec<PathBuf>,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct Test {
    /// A folder of scenarios, or one scenario
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// Accept the present output as the snapshots
    #[arg(long)]
    pub update: bool,
    /// Keep the snapshots there [default: a `snapshots` folder beside DIR if there is one, else in each scenario]
    #[arg(long, value_name = "DIR")]
    pub snapshots: Option<PathBuf>,
}

impl SolvingArgs {
    /// `None` for `inf`.
    pub fn limit(&self, default: f64) -> Option<Duration> {
        Duration::try_from_secs_f64(self.time_limit.unwrap_or(default)).ok()
    }

    pub fn chunks(&self, cluster: &Cluster) -> u64 {
        self.chunks.unwrap_or_else(|| cluster.chunks())
    }

    pub fn flux_chunks(&self, cluster: &Cluster) -> Option<u64> {
        self.as_flux.then(|| self.chunks(cluster))
    }
}

fn parsed<T: FromStr<Err = InputError>>(text: &str) -> Result<T, InputError> {
    text.parse()
}

fn seconds(text: &str) -> Result<f64, InputError> {
    parse_duration(text)
}

/// `flux run -t` reads a bare number as minutes, and a jobspec as seconds.
fn with_unit(text: &str) -> Result<f64, InputError> {
    let (text, seconds) = (text.trim(), parse_duration(text)?);
    if seconds.is_normal() && text.parse::<f64>().is_ok() {
        let remedy =
            format!("write {text}m for minutes, as `flux run` reads it, or {text}s for seconds");
        return Err(InputError::new("the duration has no unit", remedy));
    }
    Ok(seconds)
}

fn instant(text: &str) -> Result<f64, String> {
    let stamp = || Some(text.parse::<jiff::Timestamp>().ok()?.as_second() as f64);
    text.parse()
        .ok()
        .or_else(stamp)
        .filter(|time: &f64| (0.0..1e12).contains(time))
        .ok_or("write seconds since the epoch, or a time such as 2027-01-31T09:00:00Z".into())
}

pub fn factor(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|factor| (1e-6..=1e6).contains(factor))
        .ok_or("write a positive number, such as 1.2".into())
}

fn shard(text: &str) -> Result<(usize, usize), String> {
    let parts = text
        .split_once('/')
        .and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
    parts
        .filter(|(index, count)| *count > 0 && index <= count)
        .ok_or("write a shard's number and how many there are, such as 2/8".into())
}

fn ending_in(endings: &'static [&'static str]) -> impl Fn(&str) -> Result<PathBuf, String> + Clone {
    move |text| {
        let known = endings
            .iter()
            .any(|ending| text.to_lowercase().ends_with(&format!(".{ending}")));
        if known {
            Ok(text.into())
        } else {
            Err(format!(
                "name a file that ends in .{}",
                endings.join(" or .")
            ))
        }
    }
}
