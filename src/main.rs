//! The `rpcgate` program.

fn main() -> std::process::ExitCode {
    rpcgate::run(std::env::args_os())
}
