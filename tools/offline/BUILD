# Every test depends on these implicitly; only `bazel coverage` would run them.
[filegroup(
    name = name,
    srcs = ["no_coverage.sh"],
    visibility = ["//visibility:public"],
) for name in [
    "coverage_report_generator",
    "lcov_merger",
]]
