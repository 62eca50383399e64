load("//tools/bazel:defs.bzl", "wireup_binary", "wireup_library")

package(default_visibility = ["//:pmi2_users"])

filegroup(
    name = "public_headers",
    srcs = glob(["include/wireup/*.h"]),
    visibility = ["//visibility:public"],
)

wireup_library(
    name = "headers",
    hdrs = [":public_headers"],
    strip_include_prefix = "include",
)

alias(
    name = "pmix_version",
    actual = "//pmi2/pmix:version",
)

wireup_library(
    name = "pmi2",
    srcs = [
        "job_leader.cc",
        "node_agent.cc",
        "pmi_port.h",
        "torch_variables.cc",
        "torch_variables.h",
    ],
    deps = [
        ":headers",
        "//common:log",
        "//common:periodic_thread",
        "//common:version",
        "//pmi2/core:agent",
        "//pmi2/core:leader",
        "//pmi2/io",
        "//pmi2/io:inquiry",
        "//pmi2/io:invitation",
        "//pmi2/pmix",
    ],
    alwayslink = True,  # For the shared library, which has no sources of its own.
)

wireup_binary(
    name = "libwireup-pmi2.so.0",
    features = ["-supports_start_end_lib"],
    linkopts = [
        "-Wl,--version-script=$(location library.lds)",
        "-Wl,-soname,libwireup-pmi2.so.0",
        "-Wl,-z,defs",
        "-fuse-ld=bfd",
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        "library.lds",
        ":pmi2",
    ],
)
