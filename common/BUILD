load("//tools/bazel:defs.bzl", "wireup_library", "wireup_test")

package(default_visibility = ["//:common_users"])

wireup_library(
    name = "version",
    hdrs = ["version.h"],
)

wireup_library(
    name = "status",
    hdrs = ["status.h"],
    deps = ["@system//:absl"],
)

wireup_library(
    name = "unique_fd",
    hdrs = ["unique_fd.h"],
)

wireup_library(
    name = "log",
    srcs = ["log.cc"],
    hdrs = ["log.h"],
    deps = ["@system//:absl"],
)

wireup_test(
    name = "log_test",
    srcs = ["log_test.cc"],
    deps = [
        ":log",
        "//testing:captured_log",
    ],
)
