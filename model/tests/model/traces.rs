use itertools::Itertools;
use warren_model::trace::Trace;

/// Each job's nodes, its submission after the first one's, its runtime and its limit.
type Job = (u64, f64, f64, Option<f64>);

fn jobs(text: &str) -> warren_model::Result<Vec<Job>> {
    let records = Trace::parse("trace", text, None)?.records;
    Ok(records
        .iter()
        .map(|record| {
            (
                record.nodes,
                record.submit - records[0].submit,
                record.runtime,
                record.duration,
            )
        })
        .collect())
}

#[test]
fn every_format_gives_the_same_jobs() {
    let traces = [
        "; MaxNodes: 4096\n; MaxProcs: 32768\n1 1700000000 5 90 16384 -1 -1 -1 129600\n\n3 1700000001 -1 -1 8 -1 -1 8 60\n2 1700086400 0 3600 -1 -1 -1 9 -1\n",
        "; MaxNodes: 4096\r; MaxProcs: 4096\r1 0 5 90 2048 -1 -1 -1 129600\r2 86400 0 3600 2 -1 -1 2 -1\r",
        "JobID,NNodes,Timelimit,Submit,Elapsed\n1.pbs,2048.0,2160,0,90\n2.0,2,,86400,3600\n",
        "JobID,NNodes,Timelimit,Submit,Elapsed\n1,2048,36:00:00,2024-01-12T10:00:00,00:01:30\n2,2,,2024-01-13T10:00:00,01:00:00\n",
        "Jobs of January\r\n\r\nsubmit;NNODES;elapsed;TimeLimit\r\n12.01.2024 10:00;2.048;1:30;2160\r\n;;;\r\n13.01.2024 10:00;2;1:00:00;UNLIMITED\r\n",
        "JobID|Submit|Start|End|NNodes|Timelimit|\n1|2024-01-12T10:00:00|2024-01-12T11:00:00|2024-01-12T11:01:30|2K|1-12:00:00|\n1.batch|2024-01-12T11:00:00|2024-01-12T11:00:00|2024-01-12T11:01:30|1||\n3|2024-01-12T10:00:00|None|2024-01-12T10:00:09|1|10:00|\n2|2024-01-13T10:00:00|2024-01-13T10:00:00|2024-01-13T11:00:00|2|Partition_Limit|\n",
        "JobID                     Submit   NNodes    Elapsed  Timelimit \n------------ ------------------- -------- ---------- ---------- \n1            2024-01-12T10:00:00       2K   00:01:30 1-12:00:00 \n1.0          2024-01-12T10:00:00       2K   00:01:30            \n2            2024-01-13T10:00:00        2   01:00:00  UNLIMITED \n",
        "Submit\tNNodes\tElapsedRaw\tTimelimitRaw\n1/12/2024 10:00 AM\t\"2,048\"\t90\t2160\n1/13/2024 10:00 AM\t2\t3600\t0\n",
        r#"{"jobs": [{"id": 1, "t_submit": 5.0, "t_run": 6.0, "t_cleanup": 96.0, "nnodes": 2048, "duration": 129600.0}, {"id": 3, "t_submit": 7.0, "runtime": 0.0}, {"id": 2, "t_submit": 86405.0, "t_run": 86406.0, "runtime": 3600.0, "nnodes": 2, "duration": 0.0}]}"#,
        r#"{"nb_res": 4096, "jobs": [{"id": "a", "subtime": 0, "res": 2048, "walltime": 129600, "profile": "short"}, {"id": 2, "subtime": 86400, "res": 2, "walltime": -1, "profile": "long"}], "profiles": {"short": {"type": "delay", "delay": 90}, "long": {"type": "SequentialCompositionProfile", "seq": ["short", "short"], "repeat": 20}}}"#,
        "JOB_NAME,COBALT_JOBID,QUEUED_TIMESTAMP,START_TIMESTAMP,END_TIMESTAMP,WALLTIME_SECONDS,RUNTIME_SECONDS,NODES_USED,NODES_REQUESTED,LOCATION\n7.m,0,2024-01-12 10:00:00.000000,2024-01-12 11:00:00,2024-01-12 11:01:30,129600.0000,90.0000,2048.0000,2000.0000,\"1-9,12\"\n8.m,0,2024-01-13 10:00:00,2024-01-13 10:00:00,2024-01-13 11:00:00,0.0,3600.0,2.000,2.0,\n",
        "name,nodes,submit,runtime,walltime\na,2048,0,90,129600\nb,2,86400,3600,-1\n",
        "name,nodes,submit,runtime,duration\na,2048,0,1.5m,36h\nb,2,86400,1h,inf\n",
    ];
    for trace in traces {
        assert_eq!(
            jobs(trace).unwrap(),
            [
                (2048, 0.0, 90.0, Some(129_600.0)),
                (2, 86_400.0, 3600.0, None)
            ],
            "{trace}"
        );
    }
}

#[test]
fn what_is_wrong_or_ambiguous_is_refused_with_its_line() {
    let faults = [
        (
            "Submit,NNodes,Elapsed\n01/02/2024 10:00,1,60\n",
            "line 2",
            "day or the month",
        ),
        (
            "title\nSubmit,NNodes,Elapsed\n0,1,60\n5,many,60\n",
            "line 4",
            "number of nodes",
        ),
        (
            "Submit,NNodes,Elapsed\n45365.375,1,60\n",
            "line 2",
            "count of days",
        ),
        ("Submit,NNodes,Elapsed\n", "", "no job"),
        ("Submit,NCPUS,Elapsed\n0,1,60\n", "line 1", "lacks a column"),
        (
            "; header\n1 0 0 5 1 -1 -1 1 5\n2 0 0 five 1 -1 -1 1 5\n",
            "line 3",
            "not a job",
        ),
        ("", "", "is empty"),
        ("# nothing yet\n", "", "is empty"),
        (r#"{"jobs": []}"#, "", "flux jobs -A -a -c 0 --json"),
        (
            r#"{"meta": {}, "jobs": [{"job_id": 4}]}"#,
            "",
            "sacct -a -X -D -P -S",
        ),
        (
            "JobID JobName Partition AllocCPUS State\n1 a b 2 FAILED\n",
            "line 1",
            "for the submission time",
        ),
        (
            "Submit,NNodes,Elapsed\n0,0.125,60\n",
            "line 2",
            "number of nodes",
        ),
        (
            "Submit,NNodes,Start,End\n0,1,60,50\n",
            "line 2",
            "ends before it starts",
        ),
        (
            "Submit,NNodes,Elapsed\n1700000000000,1,60\n",
            "line 2",
            "above 10^12",
        ),
        (
            "Submit,NNodes,Elapsed,RabbitGiB\n0,1,60,5TB\n",
            "line 2, RabbitGiB",
            "number of GiB",
        ),
        (
            "Submit,NNodes,Elapsed,dw\n0,1,60,#DW jobdw type=zfs\n",
            "line 2, dw",
            "file system type",
        ),
        (
            "Submit,NNodes,Elapsed,JobName\n0,1,60,a\n1,1,60,\"b\n2,1,60,c\n",
            "line 3",
            "quote",
        ),
        (
            "Submit,NNodes,Elapsed\n13/01/2024,1,60\n14/01/2024,1,60\n01/15/2024,1,60\n01/02/2024,1,60\n",
            "line 5",
            "day or the month",
        ),
        (
            "JobID|Submit|NNodes|Elapsed\n90000001_12+|0|1|60\n",
            "line 2, JobID",
            "a job or a step",
        ),
        (
            r#"{"jobs": [{"id": 1, "subtime": 0, "res": 1, "profile": "p"}], "profiles": {"p": {"type": "ptask", "cpu": [1]}}}"#,
            "job 1",
            "depends on Batsim's platform",
        ),
        (
            r#"{"jobs": [{"id": 1, "subtime": 0, "res": 1, "profile": "p"}], "profiles": {"p": {"type": "composed", "seq": ["p", "p"]}}}"#,
            "job 1",
            "holds itself",
        ),
    ];
    for (trace, line, told) in faults {
        let error = jobs(trace).unwrap_err().to_string();
        assert!(error.contains(line) && error.contains(told), "{error}");
    }
}

fn read(text: &str) -> Trace {
    Trace::parse("trace", text, None).unwrap()
}

/// Each job as `name:nodes:runtime`.
fn brief(trace: &Trace) -> String {
    let records = trace.records.iter();
    records
        .map(|job| format!("{}:{}:{}", job.name, job.nodes, job.runtime))
        .join(" ")
}

#[track_caller]
fn assert_notes(trace: &Trace, told: &str) {
    let notes = &trace.notes;
    assert!(notes.iter().any(|note| note.contains(told)), "{notes:#?}");
}

#[test]
fn a_job_that_never_ran_is_left_out_whichever_column_shows_it() {
    let signs = [
        ("Elapsed", "40", "00:00:00"),
        ("Elapsed|State", "40|FAILED", "0|CANCELLED by 7"),
        ("Elapsed|State", "40|CANCELLED+", "5|PENDING"),
        ("Elapsed|State", "40|NODE_FAIL", "5|REVOKED"),
        ("Elapsed|Start", "40|10", "5|None"),
        ("Elapsed|NodeList", "40|n1", "5|None assigned"),
        ("Elapsed|AllocNodes", "40|3", "5|0"),
        ("Start|End", "10|50", "70|70"),
        ("Start|End", "10|50", "Unknown|Unknown"),
    ];
    for (headings, ran, never) in signs {
        let trace = read(&format!(
            "JobID|Submit|NNodes|{headings}\n8|0|3|{ran}\n9_[1-4]|1|2|{never}\n"
        ));
        assert_eq!(brief(&trace), "8:3:40", "{never}");
        assert_notes(&trace, "left out 1 job that never ran");
    }
    let quick = read("JobID|Submit|NNodes|Elapsed|State\n8|0|3|00:00:00|COMPLETED\n");
    assert_eq!(brief(&quick), "8:3:0");
}

#[test]
fn each_run_of_a_slurm_job_counts_once_and_its_steps_never() {
    let trace = read(
        "JobID|Submit|NNodes|Elapsed|State
         5|0|2|30|REQUEUED
         5.0|0|2|29|CANCELLED
         5|30|2|10|RUNNING
         4.extern|0|1|9|COMPLETED
         JobID|Submit|NNodes|Elapsed|State
         5|30|2|70|COMPLETED
         6+0|40|1|20|COMPLETED
         6+1|40|3|20|COMPLETED
         6+1.0|40|3|20|COMPLETED",
    );
    assert_eq!(brief(&trace), "5:2:30 5:2:70 6+0:1:20 6+1:3:20");
    assert_eq!(
        trace.notes[1..],
        [
            "left out 3 steps inside jobs",
            "left out 1 row with the id and submission of another",
            "took the time so far for 1 job still running",
            "took 2 components of heterogeneous jobs for lone jobs",
        ]
    );
}

#[test]
fn sacct_is_read_at_its_default_widths() {
    let trace = read(
        "\
JobID           JobName    Elapsed              Submit   NNodes  Timelimit 
------------ ---------- ---------- ------------------- -------- ---------- 
90000001_12+   größer 12-00:00:00 2024-05-01T00:00:00        4 14-06:30:+ 
90000001_12+      batch 12-00:00:00 2024-05-01T00:00:00        1            
90000001_12+        a b   00:00:20 2024-05-01T00:00:00        4 Partition+ 
9000002_1.e+     extern   00:00:20 2024-05-01T00:00:00        2            
",
    );
    assert_eq!(brief(&trace), "90000001_12+:4:1036800 90000001_12+:4:20");
    let limits = trace.records.iter().map(|job| job.duration);
    assert_eq!(limits.collect_vec(), [Some(1_233_000.0), None]);
}

#[test]
fn a_separator_in_free_text_shifts_no_column() {
    let trace = read("JobID|Submit|JobName|NCPUS|NNodes|Elapsed\n1|0|a|b|c|64|2|50\n");
    assert_eq!((&*brief(&trace), trace.records[0].cores), ("1:2:50", 64));
    let in_doubt = [
        "JobID|JobName|NNodes|Comment|Submit|Elapsed\n1|a|2||0|50\n2|b|7|3||0|50\n3|c|1||0|50\n",
        "JobID,JobName,NNodes,Submit,Elapsed\n1,a,2,0,50\n2,b,1,024,0,50\n3,c,1,0,50\n",
        "JobID|NNodes|Submit|Elapsed|SubmitLine\n1|2|0|50|sh -c a &&\nb\n3|1|0|50|c\n",
    ];
    for text in in_doubt {
        let trace = read(text);
        assert_eq!(brief(&trace), "1:2:50 3:1:50");
        assert_notes(&trace, "skipped 1 of 3 rows as unreadable (line 3)");
    }
}

#[test]
fn a_few_unreadable_rows_are_counted_and_many_refuse_the_file() {
    let table = |bad: usize| {
        let good = "2024-01-12T10:00:00,1,60\n".repeat(100);
        format!("Submit,NNodes,Elapsed\n\n{}{good}", "77,1,60\n".repeat(bad))
    };
    let trace = read(&table(7));
    assert_eq!(trace.records.len(), 100);
    assert_notes(
        &trace,
        "skipped 7 of 107 rows as unreadable (line 3, line 4, line 5, line 6, line 7, ...). line 3, Submit: \"77\" is not a time",
    );
    let error = jobs(&table(12)).unwrap_err();
    assert_eq!(error.place, "line 3, Submit");
    assert!(error.problem.ends_with("(12 of 112 rows cannot be read)"));

    let line = "1 0 0 5 1 -1 -1 1 500 -1 1 1 1 1 1 1 -1 -1\n";
    let cut_short = read(&format!("{line}{line}2 0 0 5 1 -1 -1 1 5"));
    assert_eq!(brief(&cut_short), "1:1:5 1:1:5");
    assert_notes(&cut_short, "skipped 1 of 3 rows as unreadable (line 3)");
}

#[test]
fn one_note_lists_what_was_used_and_what_was_not() {
    let told = [
        (
            "JobID|Submit|Eligible|NNodes|ReqNodes|Elapsed|ReqMem|\n1|0|0|1|1|5|2G|\n",
            "columns used: JobID, Submit, NNodes, Elapsed; not used: Eligible, ReqNodes, ReqMem",
        ),
        (
            "2 0 -1 5 1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 1 30\n",
            "fields used: job number, submit time, run time, allocated processors; not used: preceding job, think time",
        ),
        (
            r#"{"t_submit": 1, "runtime": 2, "nnodes": 1, "urgency": 31}"#,
            "keys used: t_submit, runtime, nnodes; not used: urgency",
        ),
    ];
    for (text, note) in told {
        assert_eq!(read(text).notes[0], note);
    }
}

#[test]
fn the_parts_of_an_swf_job_count_once() {
    let trace = read(
        "; MaxNodes: 8
         ; MaxProcs: 32
         ; Queue: 2 long (up to a week)
         1 0 0 30 8 -1 -1 8 99 -1 1 1 1 1 2 1 -1 -1
         1 0 0 10 8 -1 -1 8 99 -1 2 1 1 1 2 1 -1 -1
         2 4 0 15 3 -1 -1 3 99 -1 2 1 1 1 7 1 -1 -1
         1 -1 5 20 8 -1 -1 8 99 -1 3 1 1 1 2 1 -1 -1
         2 -1 5 25 3 -1 -1 3 99 -1 4 1 1 1 7 1 -1 -1
         3 6 9 0 4 -1 -1 4 99 -1 5 1 1 1 2 1 -1 -1
         4 6 9 12 -1 -1 -1 4 99 -1 5 1 1 1 2 1 -1 -1
         5 7 9 12 4 -1 -1 4 99 -1 5 1 1 1 -1 1 -1 -1",
    );
    assert_eq!(brief(&trace), "1:2:30 5:1:12 2:1:40");
    let rest = trace.records.iter();
    let rest = rest.map(|job| (job.submit, job.cores, job.queue.as_deref()));
    assert_eq!(
        rest.collect_vec(),
        [(0.0, 8, Some("long")), (7.0, 4, None), (4.0, 3, Some("7"))]
    );
    assert_notes(&trace, "left out 2 jobs that never ran");
    assert_notes(&trace, "merged 4 parts");
}

#[test]
fn a_flux_job_has_the_limit_that_its_expiration_shows() {
    let limits = [
        (600.0, 1599.2, Some(600.0)),
        (600.0, 4000.0, Some(3000.0)),
        (600.0, 1100.0, Some(100.0)),
        (600.0, 9_223_372_036.0, None),
        (0.0, 9_223_372_036.0, None),
        (0.0, 1900.0, Some(900.0)),
    ];
    for (duration, expiration, limit) in limits {
        let job = serde_json::json!({
            "t_submit": 990, "t_run": 1000, "t_cleanup": 1050, "nnodes": 1,
            "duration": duration, "expiration": expiration,
        });
        let record = &read(&job.to_string()).records[0];
        let asked = (duration > 0.0).then_some(duration);
        assert_eq!((record.duration, record.requested), (limit, asked), "{job}");
    }
}

#[test]
fn a_listing_of_the_default_length_may_be_cut() {
    let job = |id| format!(r#"{{"id": {id}, "t_submit": 1, "runtime": 2, "nnodes": 1}}"#);
    let listing = |jobs| {
        read(&format!(
            r#"{{"jobs": [{}]}}"#,
            (0..jobs).map(job).join(",")
        ))
    };
    assert_notes(&listing(1000), "stops at 1,000 jobs");
    assert_eq!(listing(999).notes.len(), 1);
}

#[test]
fn rabbit_gib_is_a_total_that_the_nodes_share() {
    let trace = read(
        "Submit,NNodes,Elapsed, RabbitGiB,dw\n0,4,9,1001,\n0,1,9,0.5 GiB,\n0,2,9,0,\n0,2,9,64,small\n",
    );
    assert_eq!(
        trace
            .records
            .iter()
            .map(|job| job.dw.as_deref())
            .collect_vec(),
        [
            Some("#DW jobdw type=xfs capacity=251GiB name=rabbit"),
            Some("#DW jobdw type=xfs capacity=1GiB name=rabbit"),
            None,
            Some("small"),
        ]
    );
}

#[test]
fn what_a_spreadsheet_adds_is_not_misread() {
    let trace = read(
        "id;submit;nodes;runtime\na;0;1.024;7,5\nb;1;2;1.200\nc;2;2;0.125\nd;3;1;9\nTotal;6;1029;1217\n",
    );
    assert_eq!(brief(&trace), "a:1024:7.5 c:2:0.125 d:1:9");
    assert_notes(
        &trace,
        "(line 3, line 6). line 3, runtime: \"1.200\" could be thousands or a fraction",
    );
    let quoted = read("\"id\"|\"submit\"|\"nodes\"|\"runtime\"\n\"a|b\"|\"0\"|\"2\"|\"9\"\n");
    assert_eq!(brief(&quoted), "a|b:2:9");
}
