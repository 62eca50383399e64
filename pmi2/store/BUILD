load("//tools/bazel:defs.bzl", "wireup_library", "wireup_test")

package(default_visibility = ["//pmi2:__subpackages__"])

# Depends on nothing, as the client libraries bring it into users' programs.
wireup_library(
    name = "store_view",
    hdrs = ["store_view.h"],
)

wireup_library(
    name = "key_store",
    srcs = ["key_store.cc"],
    hdrs = ["key_store.h"],
    deps = [
        ":store_view",
        "//common:status",
        "//common:unique_fd",
    ],
)

wireup_test(
    name = "key_store_test",
    srcs = ["key_store_test.cc"],
    tags = ["threaded"],
    deps = [":key_store"],
)
