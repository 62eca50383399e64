load("//tools/bazel:defs.bzl", "wireup_binary", "wireup_library", "wireup_test_library")
load(":defs.bzl", "wireup_e2e_test")

package(default_visibility = ["//visibility:public"])

wireup_library(
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    deps = [
        "//common:status",
        "//common:unique_fd",
        "@system//:absl",
    ],
)

wireup_library(
    name = "installation",
    srcs = ["installation.cc"],
    hdrs = ["installation.h"],
)

wireup_library(
    name = "cluster",
    srcs = [
        "cgroups.cc",
        "cluster.cc",
        "configuration.cc",
        "configuration.h",
        "host.cc",
    ],
    hdrs = [
        "cgroups.h",
        "cluster.h",
        "host.h",
        "options.h",
    ],
    deps = [
        ":installation",
        ":process",
        "//common:status",
        "@system//:absl",
    ],
)

wireup_test_library(
    name = "shared_cluster",
    hdrs = ["shared_cluster.h"],
    deps = [
        ":cluster",
        "@system//:gtest",
    ],
)

wireup_binary(
    name = "run",
    srcs = ["main.cc"],
    deps = [":cluster"],
)

wireup_test_library(
    name = "root_main",
    srcs = ["root_main.cc"],
    deps = ["@system//:gtest"],
)

wireup_e2e_test(
    name = "cluster_test",
    srcs = ["cluster_test.cc"],
)
