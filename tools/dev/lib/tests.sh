# shellcheck shell=bash
# Runs tests and counts their cases.

source "$(dirname "${BASH_SOURCE[0]}")/build.sh"

passed=0
failed=0
skipped=()

# Adds up the GoogleTest report $2 of the target $1. A missing report is a crash or a build error.
count_cases() {
  local label=$1 report=$2 verdict name
  if [[ ! -s $report ]]; then
    say "$label gave no result"
    ((++failed))
    return
  fi
  while read -r verdict name; do
    case $verdict in
      passed) ((++passed)) ;;
      skipped) skipped+=("$label $name") ;;
      *) say "FAILED: $label $name" && ((++failed)) ;;
    esac
  done < <(awk -f tools/dev/lib/test_cases.awk "$report")
}

# Prints a test's log $1 without the cases that passed.
show_failures() {
  [[ -f $1 ]] || return 0
  awk '/^\[       OK \]/ { held = ""; next }
       /^\[ RUN      \]/ { printf "%s", held; held = "" }
       !/^(\[----------\]|$)/ { held = held $0 "\n" }
       END { printf "%s", held }' "$1" >&2
}

# Lists the reports in the log folder $1: one, or one for each shard. The rest is an action for find.
reports_in() { [[ ! -d $1 ]] || find "$1" -name test.xml "${@:2}"; }

# Bazel's server cannot ask for a password, so these tests run outside it.
run_test_with_sudo() {
  local label=$1 scratch status=0
  scratch=$(mktemp -d)
  say "running $label as root"
  quietly run_as_root "$label" "--gtest_output=xml:$scratch/test.xml" || status=$?
  count_cases "$label" "$scratch/test.xml"
  as_root rm -rf "$scratch"
  return "$status"
}

# Runs the tests that the query $1 finds. The other arguments are flags for Bazel.
run_tests() {
  local tests="$1" flags=("${@:2}") failed_before=$failed status=0
  local label logs report reports direct failed_so_far with_sudo=()
  tests="($tests) except $(tagged manual "$tests")"
  if ((EUID != 0)); then
    local need_root
    need_root="$(tagged e2e "$tests") + $(tagged root "$tests")"
    mapfile -t with_sudo < <(query "$need_root")
    tests="($tests) except ($need_root)"
  fi
  mapfile -t direct < <(query "$tests")

  if ((${#direct[@]})); then
    logs=$(bazel info "${flags[@]}" bazel-testlogs 2>/dev/null)
    for label in "${direct[@]}"; do reports_in "$logs/$(label_path "$label")" -delete; done
    # Results also depend on the kernel and the daemons, so an earlier one proves nothing.
    bazel test --keep_going --cache_test_results=no --show_result=0 --test_output=summary \
      --show_progress_rate_limit="$(progress_interval)" "${flags[@]}" "${direct[@]}" || status=$?
    for label in "${direct[@]}"; do
      mapfile -t reports < <(reports_in "$logs/$(label_path "$label")")
      for report in "${reports[@]:-}"; do
        failed_so_far=$failed
        count_cases "$label" "$report"
        ((failed == failed_so_far)) || show_failures "${report%.xml}.log"
      done
    done
  fi
  if ((${#with_sudo[@]})); then
    build "${flags[@]}" "${with_sudo[@]}"
    for label in "${with_sudo[@]}"; do run_test_with_sudo "$label" || status=$?; done
  fi
  # A program can fail after its last case, as on a leak.
  ((status == 0 || failed > failed_before)) || ((++failed))
}

# Prints the totals, and fails unless something passed and nothing failed.
report_tests() {
  ((${#skipped[@]} == 0)) || printf 'SKIPPED: %s\n' "${skipped[@]}"
  echo "$passed passed, $failed failed"
  ((passed > 0 && failed == 0))
}
