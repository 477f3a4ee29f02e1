use clap::Parser;

fn main() -> std::io::Result<()> {
    loom::run_helper_if_requested();
    loom::run(loom::cli::Cli::parse())
}
