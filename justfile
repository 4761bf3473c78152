# Lists the recipes
default:
    @just --list

# Runs the scenarios with this in their folder or name
scenario name="":
    cargo test --test scenarios {{ name }}

# Runs the Rust tests with this in their name
test name="":
    cargo test {{ name }}

# Runs many random histories
simulate seeds="1000" name="simulation":
    SEEDS={{ seeds }} cargo test --release --test it {{ name }}

# Formats and lints the Rust code
lint:
    cargo fmt --all
    cargo clippy --workspace --all-targets --all-features -- -D warnings

# Checks the licences and sources of dependencies
deny:
    cargo deny check licenses sources

# Runs every check
ci:
    .ci/run
