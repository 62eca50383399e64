load("//tools/bazel:defs.bzl", "wireup_library", "wireup_test")

package(default_visibility = ["//:drivers_users"])

wireup_library(
    name = "registry",
    srcs = ["registry.cc"],
    hdrs = ["registry.h"],
    deps = [
        "//common:settings",
        "@system//:absl",
    ],
)

wireup_test(
    name = "registry_test",
    srcs = ["registry_test.cc"],
    deps = [":registry"],
)

wireup_library(
    name = "switch_driver",
    hdrs = [
        "switch_driver.h",
        "switch_types.h",
    ],
    deps = [
        "//common:pack",
        "//common:settings",
        "@system//:absl",
    ],
)
