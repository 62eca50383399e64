load("//tools/bazel:defs.bzl", "wireup_library")

package(default_visibility = ["//:drivers_users"])

wireup_library(
    name = "detached",
    hdrs = ["detached.h"],
    linkopts = ["-pthread"],
)

# Needs libnftables' header to build, and opens the library itself at run time.
wireup_library(
    name = "nftables",
    srcs = ["nftables.cc"],
    hdrs = ["nftables.h"],
    linkopts = ["-ldl"],
    deps = [
        ":detached",
        "//common:status",
        "//common:unique_fd",
        "@system//:mnl",
    ],
)

wireup_library(
    name = "interfaces",
    srcs = ["interfaces.cc"],
    hdrs = ["interfaces.h"],
    linkopts = ["-pthread"],
    deps = [
        "//common:file",
        "//common:status",
        "//common:unique_fd",
    ],
)

wireup_library(
    name = "rtnetlink",
    srcs = ["rtnetlink.cc"],
    hdrs = ["rtnetlink.h"],
    deps = [
        ":interfaces",
        "//common:status",
        "@system//:mnl",
    ],
)
