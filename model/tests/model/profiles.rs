//! Directives, broken down as nnf-sos does it.

use crate::load;
use warren_model::demand::Access;
use warren_model::{RequestBuilder, Result};

const MACHINE: &str = "{kind: Machine, version: 1, chassis: [{cores: 1, capacity: 1TiB}]}";

/// Each set as its label, its bytes, its keys and whether it prefers the job's rabbits.
fn sets(data: &str, directive: &str) -> Result<String> {
    let cluster = load(
        &[
            MACHINE,
            &format!(
                "{{kind: NnfStorageProfile, metadata: {{name: site}}, data: {{default: true, {data}}}}}"
            ),
        ],
        &[],
    )?;
    let request = RequestBuilder::nodes(1).dw(directive).build(&cluster)?;
    let sets = request.storage[0].sets.iter().map(|set| {
        format!(
            "{} {}{:?}{}",
            set.label,
            set.capacity.0,
            set.keys,
            if set.access == Access::PreferLocal {
                " local"
            } else {
                ""
            }
        )
    });
    Ok(sets.collect::<Vec<_>>().join("; ").replace("[]", ""))
}

#[test]
fn block_storage_is_scaled_and_then_padded() {
    let xfs = |options: &str| {
        sets(
            &format!("xfsStorage: {{{options}}}"),
            "#DW jobdw type=xfs capacity=1000KB name=data",
        )
        .unwrap()
    };
    assert_eq!(
        [
            xfs(""),
            xfs("capacityScalingFactor: '1.5', allocationPadding: 2KiB"),
            xfs("capacityScalingFactor: '2.0', allocationPadding: 5%")
        ],
        ["xfs 1000000", "xfs 1502048", "xfs 2100000"]
    );
}

#[test]
fn lustre_has_the_targets_that_its_profile_chooses() {
    let lustre = |options: &str| {
        sets(
            &format!("lustreStorage: {{{options}}}"),
            "jobdw type=lustre capacity=10KB name=data",
        )
    };
    let sized = "mdtOptions: {capacity: 2KB}, mgtMdtOptions: {capacity: 9KB}";
    assert_eq!(
        lustre(&format!("{sized}, mgtOptions: {{capacity: 1KB}}")).unwrap(),
        r#"ost 10000; mdt 2000; mgt 1000["lustre-mgt"]"#
    );
    assert_eq!(lustre(&format!("{sized}, combinedMgtMdt: true, ostOptions: {{capacityScalingFactor: '1.1', colocateComputes: true}}")).unwrap(), r#"ost 11000 local; mgtmdt 2000["lustre-mgt"]"#);
    assert_eq!(
        lustre("combinedMgtMdt: true, mdtOptions: {capacity: 2KB, exclusive: true}").unwrap(),
        r#"ost 10000; mgtmdt 2000[""]"#
    );
    assert_eq!(
        lustre(&format!(
            "{sized}, mgtOptions: {{externalMgs: 'pool:shared'}}"
        ))
        .unwrap(),
        "ost 10000; mdt 2000"
    );
    assert_eq!(
        lustre("externalMgs: 10.0.0.1@tcp, capacityMdt: 3KB, exclusiveMdt: true, capacityScalingFactor: '2'")
            .unwrap(),
        r#"ost 20000; mdt 3000[""]"#
    );
    let standalone = "lustreStorage: {mgtOptions: {capacity: 1KB, standaloneMgtPoolName: pool}}";
    assert_eq!(
        sets(standalone, "create_persistent type=lustre name=mgs").unwrap(),
        r#"mgt 1000["lustre-mgt"]"#
    );
    assert!(sets(standalone, "jobdw type=lustre capacity=1GB name=data").is_err());
}

#[test]
fn directives_are_held_to_the_ruleset() {
    let faults = [
        ("jobdw type=xfs name=data", "needs capacity"),
        (
            "jobdw type=ext4 capacity=1GB name=data",
            "not a file system type",
        ),
        ("jobdw type=xfs capacity=0GB name=data", "zero"),
        ("jobdw type=xfs capacity=1GB name=Data", "as a name"),
        ("jobdw type=xfs capacity=1GB name=data name=more", "twice"),
        ("jobdw type=xfs capacity=1GB name=data size=1", "no key"),
        (
            "#DW jobdw type=xfs capacity=1GB name=data #DW jobdw type=raw capacity=1GB name=data",
            "two directives",
        ),
        (
            "#DW create_persistent type=xfs capacity=1GB name=data #DW copy_in source=/a destination=/b",
            "only directive",
        ),
        ("persistentdw name=data", "no persistent file system"),
        ("smal", "presets"),
    ];
    for (directive, told) in faults {
        assert!(
            sets("", directive).unwrap_err().problem.contains(told),
            "{directive}"
        );
    }
}
