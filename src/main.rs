//! The `rpcgate` program.

/// A call makes many small allocations, for which the system's allocator takes several times as long.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    rpcgate::run(std::env::args_os())
}
