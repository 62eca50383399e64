load("//tools/bazel:defs.bzl", "wireup_fuzzer", "wireup_library", "wireup_test")

package(default_visibility = ["//pmi2:__subpackages__"])

wireup_library(
    name = "wire",
    srcs = [
        "decoder.cc",
        "reply.cc",
    ],
    hdrs = [
        "decoder.h",
        "reply.h",
        "request.h",
    ],
    deps = ["//common:status"],
)

wireup_library(
    name = "process_mapping",
    srcs = ["process_mapping.cc"],
    hdrs = ["process_mapping.h"],
    deps = ["@system//:absl"],
)

wireup_test(
    name = "wire_test",
    srcs = ["wire_test.cc"],
    deps = [
        ":decode_all",
        ":process_mapping",
        ":wire",
    ],
)

wireup_library(
    name = "decode_all",
    testonly = True,
    hdrs = ["decode_all.h"],
    deps = [":wire"],
)

wireup_fuzzer(
    name = "pmi1_fuzzer",
    srcs = ["pmi1_fuzzer.cc"],
    deps = [":decode_all"],
)

wireup_fuzzer(
    name = "pmi2_fuzzer",
    srcs = ["pmi2_fuzzer.cc"],
    deps = [":decode_all"],
)
