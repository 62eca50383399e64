load("//tools/bazel:defs.bzl", "wireup_binary", "wireup_fuzzer", "wireup_library", "wireup_proto", "wireup_test")

package(default_visibility = ["//pmi2:__subpackages__"])

wireup_proto(
    name = "node_messages",
    src = "node_messages.proto",
)

# What pmi2run reads, and what it makes of that.
wireup_library(
    name = "inputs",
    srcs = [
        "binding.cc",
        "command_line.cc",
        "hosts.cc",
        "message_lines.cc",
        "placement.cc",
    ],
    hdrs = [
        "binding.h",
        "command_line.h",
        "hosts.h",
        "message_lines.h",
        "placement.h",
    ],
    deps = [
        "//common:unique_fd",
        "//pmi2/core:network",
        "//pmi2/launch",
        "@system//:hwloc",
    ],
)

wireup_binary(
    name = "pmi2run",
    srcs = [
        "descendants.cc",
        "descendants.h",
        "local_ranks.cc",
        "local_ranks.h",
        "main.cc",
        "message_queue.h",
        "output.cc",
        "output.h",
        "ranks.h",
        "remote_ranks.cc",
        "remote_ranks.h",
        "serve_node.cc",
        "serve_node.h",
        "signals.h",
        "supervisor.cc",
        "supervisor.h",
    ],
    data = ["//pmi2/pmix/host:wireup-pmix"],
    visibility = ["//visibility:public"],
    deps = [
        ":inputs",
        ":node_messages",
        "//common:file",
        "//common:log",
        "//common:mutex",
        "//common:version",
        "//pmi2",
        "//pmi2/io",
        "@system//:run_path",
    ],
)

wireup_fuzzer(
    name = "command_line_fuzzer",
    srcs = ["command_line_fuzzer.cc"],
    deps = [":inputs"],
)

wireup_fuzzer(
    name = "text_fuzzer",
    srcs = ["text_fuzzer.cc"],
    deps = [":inputs"],
)

wireup_test(
    name = "inputs_test",
    srcs = ["inputs_test.cc"],
    deps = [":inputs"],
)
