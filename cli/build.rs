//! Links HiGHS's count of cores to the constant in warren-solver, which gives the reason.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg=-Wl,--wrap=_ZN5highs8parallel20available_core_countEv");
    }
}
