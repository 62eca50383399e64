load("//tools/bazel:defs.bzl", "wireup_binary", "wireup_fuzzer", "wireup_library")

package(default_visibility = ["//pmi2:__subpackages__"])

wireup_library(
    name = "wire",
    srcs = ["wire.cc"],
    hdrs = ["wire.h"],
    deps = [
        "@system//:absl",
        "@system//:pmix",
    ],
)

wireup_fuzzer(
    name = "wire_fuzzer",
    srcs = ["wire_fuzzer.cc"],
    deps = [":wire"],
)

wireup_binary(
    name = "wireup-pmix",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["wire*"],
    ),
    # Some builds of libpmix keep their store in a library that is loaded later.
    linkopts = ["-Wl,--export-dynamic-symbol=pmix_common_dstor_init"],
    visibility = ["//visibility:public"],
    deps = [
        ":wire",
        "//common:remove_tree",
        "//pmi2",
        "//pmi2/core:leader",
        "//pmi2/pmix",
        "@system//:hwloc",
        "@system//:pmix",
    ],
)
