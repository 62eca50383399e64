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
        ":netlink",
        "//common:file",
        "//common:mutex",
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
        "//common/net:address",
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
    name = "sockets",
    srcs = ["sockets.cc"],
    hdrs = ["sockets.h"],
    deps = [
        ":interfaces",
        ":netlink",
        "//common:log",
        "//common:process",
        "//common:ranges",
        "//common/net:socket_table",
    ],
)

wireup_library(
    name = "netlink",
    srcs = ["netlink.cc"],
    hdrs = ["netlink.h"],
    deps = [
        "//common:status",
        "//common:unique_fd",
        "@system//:mnl",
    ],
)

wireup_library(
    name = "table_keeper",
    srcs = ["table_keeper.cc"],
    hdrs = ["table_keeper.h"],
    deps = [
        ":netlink",
        "//common:process",
    ],
)
