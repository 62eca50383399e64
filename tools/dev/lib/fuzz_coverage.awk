# Sums libFuzzer's -print_coverage lines for each of our source files that the fuzzer entered:
#
#   COVERED_FUNC: hits: 7 edges: 3/5 wireup::Name() /proc/self/cwd/common/name.cc:12

/^(UN)?COVERED_FUNC: / {
  file = $NF
  if (!sub(/^\/proc\/self\/cwd\/(\.\/)?/, "", file) || !sub(/\.cc:[0-9]+$/, ".cc", file)) next
  if (file ~ /^(bazel-out|testing)\/|_fuzzer\.cc$/ || $6 ~ /^_GLOBAL__/) next
  split($5, edges, "/")
  covered[file] += edges[1]
  total[file] += edges[2]
  entered[file] += $1 == "COVERED_FUNC:"
  ++functions[file]
}
END {
  for (file in total) {
    if (covered[file] == 0) continue
    printf "  %-48s %3d of %3d functions, %3d%% of %d edges\n", file, entered[file], functions[file],
      100 * covered[file] / total[file], total[file]
  }
}
