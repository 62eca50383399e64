load("//tools/bazel:defs.bzl", "wireup_fuzzer", "wireup_library", "wireup_test")

package(default_visibility = ["//:pmi2_users"])

wireup_library(
    name = "sim",
    srcs = [
        "exchange_program.cc",
        "fabric.cc",
        "simulation.cc",
    ],
    hdrs = [
        "exchange_program.h",
        "fabric.h",
        "simulation.h",
    ],
    deps = [
        "//pmi2/core:agent",
        "//pmi2/core:leader",
    ],
)

wireup_test(
    name = "sim_test",
    size = "medium",
    srcs = [
        "requests_test.cc",
        "simulation_test.cc",
    ],
    deps = [":sim"],
)

wireup_fuzzer(
    name = "requests_fuzzer",
    srcs = ["requests_fuzzer.cc"],
    deps = [":sim"],
)
