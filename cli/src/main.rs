//! The `warren` binary.

use std::process::ExitCode;

// Loading a site and building programs are dominated by small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    warren::main().into()
}
