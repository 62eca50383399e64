load("//tools/bazel:defs.bzl", "wireup_library")

package(default_visibility = ["//:common_users"])

wireup_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    deps = ["@system//:absl"],
)

wireup_library(
    name = "socket_table",
    srcs = ["socket_table.cc"],
    hdrs = ["socket_table.h"],
    deps = [
        ":address",
        "//common:status",
        "//common:unique_fd",
    ],
)
