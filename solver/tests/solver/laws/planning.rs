//! Laws of `fit` and `pack`.

use super::{draw_job, is_large, job_to_copy, site, workload, worsened};
use crate::answers::{self, Entry, whole};
use crate::cases::Job;
use crate::property::check;
use warren_model::Cluster;

#[test]
fn less_hardware_never_fits_more_copies() {
    let common = [("large", 30), ("fewer", 12), ("as many", 5)];
    check(60, &common, |case| {
        let site = site(case, 120);
        let (job, worse) = (job_to_copy(case, &site), worsened(case, &site));
        let [before, after] = [site, worse].map(|site| answers::fit(&site.cluster(), &job, 0));
        let (before, after) = (before?, after?);
        let (bound, copies) = (before.bound, after.copies);
        assert!(copies <= bound, "{copies} fit with less, above {bound}");
        case.mark("fewer", after.bound < before.copies);
        case.mark("as many", copies > 0 && copies == bound);
        Some(())
    });
}

#[test]
fn less_hardware_never_packs_more() {
    check(
        40,
        &[("large", 25), ("less", 5), ("beyond one program", 2)],
        |case| {
            let site = site(case, 120);
            let (entries, worse) = (workload(case, &site), worsened(case, &site));
            let [before, after] =
                [site, worse].map(|site| answers::pack(&site.cluster(), &entries));
            let (bound, value) = (before.bound, after.value);
            assert!(value <= bound, "{value} packs with less, above {bound}");
            case.mark("less", after.bound < before.value);
            Some(())
        },
    );
}

/// The value and the bound of packing so many copies.
fn packed_copies(cluster: &Cluster, job: &Job, copies: u64) -> (u64, u64) {
    let entry = Entry {
        job: job.clone(),
        copies,
        weight: 1,
    };
    let pack = answers::pack(cluster, &[entry]);
    (whole(pack.value), whole(pack.bound))
}

#[test]
fn the_copies_that_fit_pack_and_no_more_than_the_bound_do() {
    let common = [("large", 25), ("several copies", 40), ("packed", 80)];
    check(80, &common, |case| {
        let site = site(case, 120);
        let job = draw_job(case, &site, 4);
        let (job, cluster) = (case.job(job), site.cluster());
        let fit = answers::fit(&cluster, &job, 0)?;
        let (copies, most) = (fit.copies, fit.bound);
        // A job that takes nothing fits without end.
        if copies == 0 || most > 5000 {
            return None;
        }
        let (value, bound) = packed_copies(&cluster, &job, copies);
        assert!(bound >= copies, "{copies} fit, but pack's bound is {bound}");
        assert!(
            value == copies || is_large(&site),
            "{copies} fit, but {value} pack"
        );
        let (more, _) = packed_copies(&cluster, &job, most + 1);
        assert!(more <= most, "{more} pack, but fit's bound is {most}");
        case.mark("several copies", copies > 1);
        case.mark("packed", value == copies);
        Some(())
    });
}
