#!/bin/bash
# ./dev test [TARGET]...

set -euo pipefail
source "$(dirname "$0")/lib/tests.sh"
source "$CHECKOUT/tools/dev/lib/newer_mpis.sh"

set_up build test
fetch_newer_mpis
# Everything is built first, so that no compiler competes with the tests. That includes the
# benchmarks, and whatever else no test depends on.
bazel build --keep_going --show_result=0 --show_progress_rate_limit="$(progress_interval)" \
  "${@:-//...}" || ((++failed))
# End-to-end tests mostly wait.
flags=("--local_test_jobs=$((2 * $(nproc)))" "--jobs=$((2 * $(nproc)))")
run_tests "tests(set(${*:-//...}))" "${flags[@]}"
report_tests
