load("//tools/bazel:defs.bzl", "wireup_fuzzer", "wireup_library", "wireup_test")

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

wireup_library(
    name = "mutex",
    hdrs = ["mutex.h"],
    deps = ["@system//:absl"],
)

wireup_library(
    name = "periodic_thread",
    srcs = ["periodic_thread.cc"],
    hdrs = ["periodic_thread.h"],
    linkopts = ["-pthread"],
    deps = [
        ":log",
        ":mutex",
    ],
)

wireup_library(
    name = "ranges",
    srcs = ["ranges.cc"],
    hdrs = ["ranges.h"],
    deps = ["@system//:absl"],
)

wireup_library(
    name = "multi_prog",
    srcs = ["multi_prog.cc"],
    hdrs = ["multi_prog.h"],
    deps = [":ranges"],
)

wireup_library(
    name = "clock",
    srcs = ["clock.cc"],
    hdrs = ["clock.h"],
    deps = ["@system//:absl"],
)

wireup_library(
    name = "file",
    srcs = ["file.cc"],
    hdrs = ["file.h"],
    deps = [
        ":status",
        ":unique_fd",
    ],
)

wireup_library(
    name = "process",
    srcs = [
        "proc.cc",
        "spawn.cc",
    ],
    hdrs = [
        "pidfd.h",
        "proc.h",
        "spawn.h",
    ],
    deps = [":file"],
)

wireup_test(
    name = "process_test",
    srcs = ["process_test.cc"],
    deps = [":process"],
)

wireup_library(
    name = "remove_tree",
    srcs = ["remove_tree.cc"],
    hdrs = ["remove_tree.h"],
    deps = [
        ":file",
        ":status",
        ":unique_fd",
    ],
)

wireup_library(
    name = "state_file",
    srcs = ["state_file.cc"],
    hdrs = ["state_file.h"],
    deps = [
        ":file",
        ":status",
        "@system//:protobuf_lite",
        "@system//:zlib",
    ],
)

wireup_fuzzer(
    name = "state_file_fuzzer",
    srcs = ["state_file_fuzzer.cc"],
    deps = [":state_file"],
)

wireup_library(
    name = "pack",
    srcs = ["pack.cc"],
    hdrs = ["pack.h"],
    deps = ["@system//:absl"],
)

wireup_library(
    name = "hostlist",
    srcs = ["hostlist.cc"],
    hdrs = ["hostlist.h"],
    deps = [":status"],
)

wireup_library(
    name = "key_value",
    srcs = ["key_value.cc"],
    hdrs = ["key_value.h"],
    deps = [
        ":file",
        ":status",
    ],
)

wireup_library(
    name = "edit_distance",
    srcs = ["edit_distance.cc"],
    hdrs = ["edit_distance.h"],
    deps = ["@system//:absl"],
)

wireup_library(
    name = "settings",
    srcs = ["settings.cc"],
    hdrs = ["settings.h"],
    deps = [
        ":edit_distance",
        ":file",
        ":key_value",
        ":log",
        ":ranges",
        ":status",
    ],
)

wireup_library(
    name = "report",
    srcs = ["report.cc"],
    hdrs = ["report.h"],
    deps = [":log"],
)

wireup_test(
    name = "formats_test",
    srcs = [
        "hostlist_test.cc",
        "key_value_test.cc",
        "pack_test.cc",
        "report_test.cc",
    ],
    deps = [
        ":hostlist",
        ":key_value",
        ":pack",
        ":report",
        ":settings",
        "//testing:temp_directory",
    ],
)

[wireup_fuzzer(
    name = format + "_fuzzer",
    srcs = [format + "_fuzzer.cc"],
    deps = [":" + format],
) for format in [
    "hostlist",
    "key_value",
    "pack",
]]

wireup_test(
    name = "file_test",
    srcs = ["file_test.cc"],
    tags = ["threaded"],
    deps = [
        ":clock",
        ":file",
        ":remove_tree",
        ":state_file",
        "//testing:temp_directory",
    ],
)
