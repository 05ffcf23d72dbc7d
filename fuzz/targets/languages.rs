//! The small languages. None may panic, and what they print must read back the same.
#![no_main]

use warren_model::syntax::{
    Bytes, Constraint, Count, Directive, IdSet, hostlist, parse_duration, parse_query, parse_shape,
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(ids) = text.parse::<IdSet>() {
        assert_eq!(ids.to_string().parse::<IdSet>().unwrap(), ids);
    }
    if let Ok(count) = text.parse::<Count>() {
        assert_eq!(
            count.to_string().parse::<Count>().unwrap().to_string(),
            count.to_string()
        );
    }
    if let Ok(hosts) = hostlist::expand(text) {
        assert_eq!(
            hostlist::expand(&hostlist::compress(hosts.iter().map(|host| &**host))).unwrap(),
            hosts
        );
    }
    let _ = parse_query(text).and_then(|query| Constraint::from_value(&query));
    let _ = (
        parse_shape(text),
        parse_duration(text),
        text.parse::<Bytes>(),
        text.parse::<Directive>(),
    );
});
