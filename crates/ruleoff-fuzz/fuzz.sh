#!/usr/bin/env bash
# fuzz.sh SECONDS PARSER...   runs libFuzzer on each parser. An input that fails is left in target/fuzz/PARSER.
set -euo pipefail
if [ -n "${CARGO_PKG_NAME:-}" ] || [ "${2:-}" = -vV ] || [[ "${1:-}" = *rustc ]]; then
    # Cargo calls this in place of rustc for the workspace's own crates, so the dependencies are not compiled again.
    coverage=(level=4 inline-8bit-counters pc-table trace-compares)
    exec "$@" -Cpasses=sancov-module "${coverage[@]/#/-Cllvm-args=-sanitizer-coverage-}" -Coverflow-checks -Copt-level=1
fi
wrapper=$(realpath "$0")
cd "$(dirname "$0")/../.."
RUSTC_WORKSPACE_WRAPPER=$wrapper cargo build --release --workspace --features libfuzzer --bin ruleoff-fuzz
target=$(realpath "${CARGO_TARGET_DIR:-target}")
for parser in "${@:2}"; do
    mkdir -p "$target/fuzz/$parser/corpus"
    (cd "$target/fuzz/$parser" && PARSER=$parser "$target/release/ruleoff-fuzz" corpus -max_total_time="$1" -timeout=20 -max_len=4096)
done
