#!/bin/sh
# Runs each test named fuzz_* under libFuzzer. `make fuzz` calls it, and docs/development/testing.md has the variables.
set -eu
cd "$(dirname "$0")/../.."
: "${CARGO:=cargo}" "${FUZZ:=}" "${FUZZ_SECONDS:=120}" "${FUZZ_PACKAGES:=queuewake-rabbitmq queuewake-redis queuewake}"
out=$PWD/target/fuzz

$CARGO build --quiet --locked --manifest-path tests/fuzz/libfuzzer/Cargo.toml --target-dir "$out/libfuzzer"
library=$(find "$out/libfuzzer" -name libfuzzer.a | head -n 1)

# Only the package itself is instrumented, so its dependencies are those that `make test` builds.
build() {
    $CARGO rustc --locked --package "$1" --lib --profile test --features queuewake-fuzz/libfuzzer \
        --message-format json-render-diagnostics -- \
        -C passes=sancov-module -C llvm-args=-sanitizer-coverage-level=3 \
        -C llvm-args=-sanitizer-coverage-inline-8bit-counters -C llvm-args=-sanitizer-coverage-pc-table \
        -C llvm-args=-sanitizer-coverage-trace-compares -C link-arg="$library" -C link-arg=-lstdc++ >"$out/build.json"
    tests=$(sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' "$out/build.json")
}

ran=0 failed=0
for package in $FUZZ_PACKAGES; do
    build "$package"
    for test in $("$tests" --list | sed -n 's/^\(.*::fuzz_[a-z_]*\): test$/\1/p'); do
        name=${test##*::fuzz_}
        case $name in *"$FUZZ"*) ;; *) continue ;; esac
        mkdir -p "$out/$name/corpus"
        ran=$((ran + 1))
        if QUEUEWAKE_FUZZ_FOLDER=$out/$name \
            QUEUEWAKE_FUZZ_FLAGS="-max_total_time=$FUZZ_SECONDS -max_len=4096 -rss_limit_mb=1024" \
            "$tests" --exact "$test" --nocapture >"$out/$name/log" 2>&1; then
            echo "$name: $(grep '^Done' "$out/$name/log")"
        else
            failed=1
            echo "$name: FAILED, see $out/$name/log"
            grep -A 3 -e 'panicked at' -e 'ERROR:' -e 'Test unit written' "$out/$name/log" || true
        fi
    done
done
[ "$ran" -gt 0 ] || { echo "no fuzz target has '$FUZZ' in its name" >&2; exit 1; }
exit "$failed"
