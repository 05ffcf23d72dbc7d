//! Jobs run as under stock when warren, or the seam, is broken.

use super::safety::{STOCK_OSTS, lopsided};
use super::{LAUNCHER, SERVICE, Stack, text};
use crate::support::Folder;

pub fn a_killed_or_hung_warren_costs_no_job() {
    let service = format!("env WARREN=\"$PWD/faulty\" {LAUNCHER} --timeout 3 {SERVICE}");
    let stack = Stack::up(Folder::new(), &service);
    for (signal, reason) in [
        ("KILL", "warren was killed by signal 9"),
        ("STOP", "warren gave no answer in 3 s"),
    ] {
        let pid = stack.folder.path().join("pid");
        let script = format!("#!/bin/sh\necho $$ > {pid:?}; kill -{signal} $$");
        stack.folder.write("faulty", script);
        stack.folder.sh("chmod +x faulty").succeeds();
        let job = lopsided(&stack);
        assert_eq!(stack.allocations(&job, "ost"), STOCK_OSTS);
        assert_eq!(stack.decision(job.id)["reason"], reason);
        assert_ne!(stack.folder.sh("kill -0 $(cat pid)").code, 0);
        stack.cancel_all();
    }
    let rerun = "warren test kept --update > /dev/null; warren test kept > /dev/null; grep -rh ^optimal kept";
    assert_eq!(stack.folder.sh(rerun).succeeds().lines().count(), 2);
}

pub fn an_unknown_service_runs_as_stock() {
    let folder = Folder::new();
    let rename = format!("sed s/setup_cb/on_setup/g {SERVICE} > later.py");
    folder.sh(&rename).succeeds();
    let stack = Stack::up(folder, &format!("{LAUNCHER} \"$PWD/later.py\""));
    assert_eq!(stack.allocations(&lopsided(&stack), "ost"), STOCK_OSTS);
    let log = stack.log();
    assert_eq!((log.len(), text(&log[0]["mode"])), (1, "stock"));
    assert!(text(&log[0]["reason"]).contains("setup_cb"), "{log:?}");
}
