load("//tools/bazel:defs.bzl", "wireup_library", "wireup_test")

package(default_visibility = ["//:drivers_users"])

wireup_library(
    name = "openings",
    srcs = ["openings.cc"],
    hdrs = ["openings.h"],
    deps = [
        "//common:edit_distance",
        "//common:ranges",
        "//common:status",
    ],
)

wireup_library(
    name = "registry",
    srcs = ["registry.cc"],
    hdrs = ["registry.h"],
    deps = [
        "//common:ranges",
        "//common:report",
        "//common:settings",
        "@system//:absl",
    ],
)

wireup_library(
    name = "backend_choice",
    hdrs = ["backend_choice.h"],
    deps = ["//common:settings"],
)

wireup_library(
    name = "record_store",
    srcs = ["record_store.cc"],
    hdrs = ["record_store.h"],
    deps = [
        "//common:file",
        "//common:state_file",
    ],
)

wireup_library(
    name = "container_driver",
    hdrs = ["container_driver.h"],
    deps = [
        "//common:unique_fd",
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
        "//common:ranges",
        "//common:settings",
        "@system//:absl",
    ],
)
