#!/bin/bash
# ./dev sanitize [TARGET]...

set -euo pipefail
source "$(dirname "$0")/lib/tests.sh"

set_up build test clang
all="tests(set(${*:-//...}))"
# Slurm's daemons cannot load a plugin that needs a sanitizer's runtime.
unit="$all except ($(tagged e2e "$all") + $(tagged no-sanitizers "$all"))"
run_tests "$unit" --config=asan
run_tests "$(tagged threaded "$unit")" --config=tsan
report_tests
