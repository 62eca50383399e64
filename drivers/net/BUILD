load("//tools/bazel:defs.bzl", "wireup_library")

package(default_visibility = ["//:drivers_users"])

wireup_library(
    name = "detached",
    hdrs = ["detached.h"],
    deps = [
        "//common:periodic_thread",
        "//common:unique_fd",
    ],
)

# Needs libnftables' header to build, and opens the library itself at run time.
wireup_library(
    name = "nftables",
    srcs = ["nftables.cc"],
    hdrs = ["nftables.h"],
    linkopts = ["-ldl"],
    deps = [
        ":detached",
        "//common:mutex",
        "//common:periodic_thread",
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
        ":address",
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

wireup_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    deps = ["@system//:absl"],
)

wireup_library(
    name = "sockets",
    srcs = ["sockets.cc"],
    hdrs = ["sockets.h"],
    deps = [
        ":interfaces",
        "//common:log",
        "//common:ranges",
        "@system//:mnl",
    ],
)

wireup_library(
    name = "table_watch",
    srcs = ["table_watch.cc"],
    hdrs = ["table_watch.h"],
    deps = [
        ":nftables",
        "//common:periodic_thread",
        "@system//:mnl",
    ],
)
