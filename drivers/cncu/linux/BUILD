load("//tools/bazel:defs.bzl", "wireup_library", "wireup_test")

package(default_visibility = ["//drivers/cncu:__subpackages__"])

wireup_library(
    name = "layout",
    hdrs = ["layout.h"],
    visibility = ["//:drivers_users"],
)

wireup_library(
    name = "linux",
    srcs = [
        "backend.cc",
        "ipc_namespace.cc",
        "ipc_namespace.h",
        "job_view.cc",
        "job_view.h",
        "mounts.cc",
        "outputs.cc",
        "outputs.h",
        "processes.cc",
        "processes.h",
        "scratch_thread.cc",
    ],
    hdrs = [
        "backend.h",
        "mounts.h",
        "scratch_thread.h",
    ],
    deps = [
        ":layout",
        "//common:clock",
        "//common:file",
        "//common:log",
        "//common:process",
        "//common:remove_tree",
        "//drivers/cncu:backend",
        "//drivers/cncu:options",
    ],
)

wireup_library(
    name = "diagnose",
    srcs = ["diagnose.cc"],
    hdrs = ["diagnose.h"],
    deps = [
        ":linux",
        "//drivers:registry",
        "//drivers/cncu:options",
    ],
)

wireup_test(
    name = "backend_test",
    srcs = [
        "backend_test.cc",
        "files_test.cc",
        "node_test.h",
    ],
    main = "//testing/cluster:root_main",
    tags = [
        "no-sandbox",
        "root",
    ],
    deps = [
        ":diagnose",
        "//drivers/cncu:driver",
        "//drivers/cncu/vendor",
        "//testing:captured_log",
    ],
)
