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
    ];
    for (trace, line, told) in faults {
        let error = jobs(trace).unwrap_err().to_string();
        assert!(error.contains(line) && error.contains(told), "{error}");
    }
}
