use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use warren_model::Bytes;
use warren_model::syntax::{
    Constraint, Count, IdSet, hostlist, parse_duration, parse_query, parse_shape,
};

#[test]
fn idsets() {
    for (text, ids) in [
        ("", vec![]),
        ("[]", vec![]),
        ("[1-3,5]", vec![1, 2, 3, 5]),
        ("0", vec![0]),
    ] {
        assert_eq!(
            text.parse::<IdSet>().unwrap().iter().collect::<Vec<_>>(),
            ids
        );
    }
    for text in [
        "3-1",
        "2,1",
        "1,1",
        "01",
        "1-",
        "1, 2",
        "+1",
        "[1",
        "4294967296",
    ] {
        assert!(text.parse::<IdSet>().is_err(), "{text}");
    }
}

#[test]
fn hostlists() {
    let expand = |text| hostlist::expand(text).map(|hosts| hosts.join(" "));
    assert_eq!(
        expand("n[08-10],login,n[2,1]-eth n8").unwrap(),
        "n08 n09 n10 login n2-eth n1-eth n8"
    );
    assert_eq!(expand("[00-2]").unwrap(), "00 01 02");
    assert!(
        ["n[2-1]", "n[1", "n1]", "n[a]", "n[1][2]", "n[]"]
            .into_iter()
            .all(|text| expand(text).is_err())
    );
}

#[test]
fn a_compressed_hostlist_expands_to_the_same_hosts() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    for _ in 0..2000 {
        let mut host = || {
            format!(
                "{}{:0width$}",
                ["n", "n", "x1c", ""][random.random_range(0..4)],
                random.random_range(0..14),
                width = random.random_range(0..3)
            )
        };
        let hosts: Vec<String> = (0..8).map(|_| host()).collect();
        assert_eq!(
            hostlist::expand(&hostlist::compress(hosts.iter().map(String::as_str)))
                .unwrap()
                .join(" "),
            hosts.join(" ")
        );
    }
    assert_eq!(
        hostlist::compress(["n09", "n10", "n11", "n13", "m1"]),
        "n[09-11,13],m1"
    );
}

#[test]
fn counts() {
    let values = |text: &str| {
        text.parse::<Count>().map(|count| {
            (0..=20)
                .filter(|&value| count.allows(value))
                .collect::<Vec<_>>()
        })
    };
    for (text, allowed) in [
        ("3", vec![3]),
        ("[2-8:3]", vec![2, 5, 8]),
        ("18+", vec![18, 19, 20]),
        ("3+:2:*", vec![3, 6, 12]),
        ("2-300:2:^", vec![2, 4, 16]),
        ("1-2,9", vec![1, 2, 9]),
    ] {
        assert_eq!(values(text).unwrap(), allowed);
    }
    assert!(
        [
            "0-3", "3-2", "1+:1:*", "1-4:2:^", "2-4:0", "2:2", "0,1", "2-4:2:/", "x"
        ]
        .into_iter()
        .all(|text| values(text).is_err())
    );
}

#[test]
fn sizes_and_durations() {
    for (text, bytes) in [
        ("4 TB", 4_000_000_000_000),
        ("1.5gib", 3 << 29),
        ("2 terabytes", 2_000_000_000_000),
        ("300Mi", 300 << 20),
        ("17", 17),
        (".5KiB", 512),
    ] {
        assert_eq!(text.parse::<Bytes>().unwrap(), Bytes(bytes));
    }
    assert!(
        ["", "GiB", "-1", "1,024GiB", "1e3", "2EiB", "1 parsec"]
            .into_iter()
            .all(|text| text.parse::<Bytes>().is_err())
    );
    assert_eq!(
        ["2ms", "0.5s", "30", "1.5m", "1h", "2d", "inf"].map(|text| parse_duration(text).unwrap()),
        [0.002, 0.5, 30.0, 90.0, 3600.0, 172_800.0, f64::INFINITY]
    );
    assert!(
        ["", "-1s", "nan", "1y", "infd"]
            .into_iter()
            .all(|text| parse_duration(text).is_err())
    );
}

#[test]
fn queries_and_constraints() {
    let (a, b) = (
        json!({ "properties": ["a"] }),
        json!({ "properties": ["b"] }),
    );
    assert_eq!(
        parse_query("a|b -host:n1").unwrap(),
        json!({ "or": [a, { "and": [b, { "not": [{ "hostlist": ["n1"] }] }] }] })
    );
    for (loose, meant) in [
        ("a or b c", "(a or b) and c"),
        ("a or b and c", "a or (b and c)"),
        ("not a not b", "not (a and not b)"),
        ("not a b", "(not a) and b"),
    ] {
        assert_eq!(
            parse_query(loose).unwrap(),
            parse_query(meant).unwrap(),
            "{loose}"
        );
    }
    assert!(
        parse_query(&"a or b ".repeat(1000)).is_err() && parse_query(&"a ".repeat(1000)).is_ok()
    );
    assert!(
        ["", "a or", "-(a)", "(a", "a)", "'a"]
            .into_iter()
            .all(|text| parse_query(text).is_err())
    );
    let matches = |value| {
        Constraint::from_value(&value)
            .unwrap()
            .matches("n1", 1, &["a".into()])
    };
    assert!(
        [
            json!({}),
            json!({ "and": [] }),
            json!({ "or": [] }),
            json!({ "properties": ["a", "^b"] }),
            json!({ "not": [a, b] })
        ]
        .into_iter()
        .all(matches)
    );
    assert!(
        ![
            json!({ "not": [] }),
            json!({ "ranks": ["2-3"] }),
            json!({ "properties": ["a"], "hostlist": ["n2"] })
        ]
        .into_iter()
        .any(matches)
    );
}

#[test]
fn shapes() {
    let inside =
        json!([{ "type": "core", "count": "2+" }, { "type": "memory", "count": 4, "unit": "GB" }]);
    let node = json!({ "type": "node", "count": 1, "exclusive": false, "with": inside });
    assert_eq!(
        parse_shape("slot=4/node{-x}/[core=2+;memory=4{unit:GB}]").unwrap(),
        json!([{ "type": "slot", "count": 4, "label": "default", "with": [node] }])
    );
    assert!(
        ["", "core;gpu", "[slot/core;slot/gpu]", "node{x", "node/"]
            .into_iter()
            .all(|text| parse_shape(text).is_err())
    );
}
