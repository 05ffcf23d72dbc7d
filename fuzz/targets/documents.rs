//! Every file reader: any text is read as a machine, a request, a workload and a trace without a panic.
#![no_main]

use std::sync::LazyLock;
use warren_model::document::Document;
use warren_model::load::Loaded;
use warren_model::trace::Trace;
use warren_model::{Cluster, RequestBuilder, Sources};

const MACHINE: &str = "chassis=2,nodes=2,cores=4,gpus=1,memory=8GiB,capacity=1TiB";
static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Sources::of(MACHINE).load().unwrap().cluster);

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = Trace::parse("trace", text, None);
    let Ok(documents) = Document::parse("input", text) else {
        return;
    };
    let _ = Loaded::from_documents(documents.clone(), Vec::new());
    let _ = warren_model::workload::read(&documents, &CLUSTER, None);
    let request = RequestBuilder {
        documents,
        ..RequestBuilder::default()
    }
    .build(&CLUSTER);
    let _ = request.and_then(|request| request.least_demand(&CLUSTER));
});
