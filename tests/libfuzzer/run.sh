#!/usr/bin/env bash
# run.sh BUILD NAME SECONDS: runs the libFuzzer target NAME. Its corpus and its findings are kept in BUILD/fuzzing/NAME.
# It starts from the files that tests/libfuzzer/NAME.seeds lists, as patterns from the repository's root.
set -euo pipefail
build=$(realpath "$1") name=$2 seconds=$3
work=$build/fuzzing/$name
rm -rf "$work/scratch"
mkdir -p "$work/corpus" "$work/scratch"
if [ -f "tests/libfuzzer/$name.seeds" ]; then
    while read -r pattern; do
        compgen -G "$pattern" | xargs -d '\n' cp -t "$work/corpus" --backup=numbered --update
    done <"tests/libfuzzer/$name.seeds"
fi
cd "$work/scratch"
# The interpreter is never finalized, so leaks show as growth against the limit on memory.
PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
    exec "$build/tests/libfuzzer/${name}_target" -max_total_time="$seconds" -timeout=20 -rss_limit_mb=2048 \
    -max_len=16384 -close_fd_mask=3 -print_final_stats=1 -artifact_prefix="$work/" "$work/corpus" </dev/null
