//! warren against other projects' files and programs. A test whose variables are unset is reported as ignored.
//!
//! docs/development.md says what each variable points at.

mod coral2;
mod data;
mod flux;
mod fluxion;
mod history;
mod parsers;
mod policy;
mod stack;
#[path = "../support/mod.rs"]
mod support;

use libtest_mimic::{Arguments, Trial};

const DATA: &[&str] = &["WARREN_DATA"];
const FLUX: &[&str] = &["WARREN_FLUX"];
const CORAL2: &[&str] = &["WARREN_FLUX", "WARREN_CORAL2"];

const FLUXION: &[&str] = &["WARREN_FLUX", "WARREN_FLUXION"];
const STACK: &[&str] = &["WARREN_STACK", "UPSTREAM"];

fn main() -> std::process::ExitCode {
    type Test = (&'static str, &'static [&'static str], fn());
    let tests: &[Test] = &[
        ("published_machines_load_as_they_are", DATA, data::machines),
        (
            "published_breakdowns_solve_and_match_the_crds",
            DATA,
            data::breakdowns,
        ),
        (
            "the_built_in_profile_equals_the_example",
            DATA,
            data::profile,
        ),
        ("the_largest_jobs_on_tuolumne", DATA, data::largest_jobs),
        (
            "rfc_jobspecs_are_planned_and_invalid_ones_refused",
            DATA,
            data::jobspecs,
        ),
        ("published_traces_are_read_whole", DATA, data::traces),
        (
            "flux_runs_our_jobspec_on_the_planned_nodes",
            FLUX,
            flux::runs_pinned_jobspecs,
        ),
        (
            "flux_runs_the_planned_tasks",
            FLUX,
            flux::runs_the_planned_tasks,
        ),
        (
            "flux_runs_our_jobspec_as_flux_coral2_rewrites_it",
            CORAL2,
            coral2::runs_rewritten_jobspecs,
        ),
        (
            "there_is_no_jobspec_where_fluxion_would_refuse_it",
            CORAL2,
            coral2::withholds_what_fluxion_refuses,
        ),
        (
            "flux_launches_nslots_tasks_for_a_range",
            FLUX,
            flux::launches_nslots_tasks,
        ),
        (
            "every_jobspec_that_flux_run_writes_is_planned",
            FLUX,
            flux::plans_submitted_jobspecs,
        ),
        (
            "the_flux_commands_in_the_docs_run",
            FLUX,
            flux::runs_the_docs,
        ),
        (
            "warren_admits_what_flux_admits",
            FLUX,
            policy::admits_what_flux_admits,
        ),
        (
            "copies_match_a_node_exclusive_fluxion",
            FLUXION,
            policy::counts_copies_under_a_node_exclusive_policy,
        ),
        (
            "a_real_history_replays_in_the_same_queues",
            FLUX,
            history::replays_in_the_same_queues,
        ),
        ("our_parsers_agree_with_flux", FLUX, parsers::agree),
        (
            "predictions_match_fluxion",
            &["WARREN_FLUXION"],
            fluxion::predictions,
        ),
        (
            "warren_places_what_fluxion_places",
            &["WARREN_FLUXION", "WARREN_FLUXION_DATA"],
            fluxion::test_graphs,
        ),
        (
            "stack::stock_stacks_osts_and_collides_mgts",
            STACK,
            stack::safety::stock_stacks_osts_and_collides_mgts,
        ),
        (
            "stack::anywhere_kills_the_next_job",
            STACK,
            stack::safety::anywhere_kills_the_next_job,
        ),
        (
            "stack::the_launcher_unstacks_osts_and_parts_mgts",
            STACK,
            stack::safety::the_launcher_unstacks_osts_and_parts_mgts,
        ),
        (
            "stack::a_large_ost_leaves_the_next_job_its_drives",
            STACK,
            stack::safety::a_large_ost_leaves_the_next_job_its_drives,
        ),
        (
            "stack::shadow_changes_nothing",
            STACK,
            stack::safety::shadow_changes_nothing,
        ),
        (
            "stack::a_killed_or_hung_warren_costs_no_job",
            STACK,
            stack::faults::a_killed_or_hung_warren_costs_no_job,
        ),
        (
            "stack::an_unknown_service_runs_as_stock",
            STACK,
            stack::faults::an_unknown_service_runs_as_stock,
        ),
        (
            "stack::the_validator_refuses_only_what_never_fits",
            STACK,
            stack::submission::the_validator_refuses_only_what_never_fits,
        ),
        (
            "stack::requests_run_on_stock_flux",
            STACK,
            stack::submission::requests_run_on_stock_flux,
        ),
        (
            "stack::no_job_fails_for_capacity",
            STACK,
            stack::mixed::no_job_fails_for_capacity,
        ),
    ];
    let trial = |(name, variables, test): (&str, &[&str], fn())| {
        let run = move || {
            test();
            Ok(())
        };
        Trial::test(name, run).with_ignored_flag(
            variables
                .iter()
                .any(|variable| std::env::var_os(variable).is_none()),
        )
    };
    libtest_mimic::run(
        &Arguments::from_args(),
        tests.iter().copied().map(trial).collect(),
    )
    .exit_code()
}

/// The files with some ending under a folder, by name.
fn files(folder: &str, ending: &str) -> Vec<String> {
    support::Folder::new()
        .sh(&format!("find {folder} -name '*.{ending}' | sort"))
        .succeeds()
        .lines()
        .map(String::from)
        .collect()
}
