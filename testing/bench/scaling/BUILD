load("//tools/bazel:defs.bzl", "wireup_binary")

wireup_binary(
    name = "scaling_bench",
    srcs = [
        "main.cc",
        "plot.cc",
        "plot.h",
    ],
    tags = ["bench"],
    deps = [
        "//common:file",
        "//pmi2/sim",
    ],
)
