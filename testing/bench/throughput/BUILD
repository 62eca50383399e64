load("//tools/bazel:defs.bzl", "wireup_binary")

wireup_binary(
    name = "throughput_bench",
    srcs = ["throughput_bench.cc"],
    tags = ["bench"],
    deps = [
        "//common:clock",
        "//testing/e2e/differential:sites",
    ],
)

wireup_binary(
    name = "restart_stages_bench",
    srcs = ["restart_stages_bench.cc"],
    data = ["//testing/e2e/pmi:pmi_client.sh"],
    tags = ["bench"],
    deps = ["//testing/e2e/differential:sites"],
)
