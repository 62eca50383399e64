load("//tools/bazel:defs.bzl", "wireup_library")

wireup_library(
    name = "container_driver",
    hdrs = ["container_driver.h"],
    visibility = ["//:drivers_users"],
    deps = [
        "//common:unique_fd",
        "@system//:absl",
    ],
)
