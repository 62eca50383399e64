#!/bin/bash
# ./dev lint

set -euo pipefail
source "$(dirname "$0")/lib/build.sh"
source "$CHECKOUT/tools/dev/lib/newer_mpis.sh"

(($# == 0)) || die "usage: ./dev lint"
set_up build test clang lint
status=0

say "clang-format"
project_files | grep -E '\.(c|cc|h|proto)$' |
  xargs --delimiter='\n' clang-format-19 --dry-run --Werror || status=1

say "ShellCheck"
project_files | grep -E '\.sh$|^dev$|^\.ci/run$|/completions/' | xargs --delimiter='\n' shellcheck || status=1

say "Ruff"
fetch_from_conda ruff ruff
project_files | grep '\.py$' | xargs --delimiter='\n' "$NEWER_MPIS/ruff/bin/ruff" check --no-cache || status=1

say "clang-tidy"
bazel build --keep_going --show_result=0 --show_progress_rate_limit="$(progress_interval)" \
  --aspects=//tools/lint:clang_tidy.bzl%clang_tidy --output_groups=clang_tidy //... || status=1
exit "$status"
