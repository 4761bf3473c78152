//! The `ruleoff` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    ruleoff::main(None, std::env::args_os().skip(1).collect()).into()
}
