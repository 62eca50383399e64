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
        "command_line.cc",
        "cpu_picker.cc",
        "host_lists.cc",
        "hosts.cc",
        "hydra_mapper.cc",
        "message_lines.cc",
        "open_mpi_mapper.cc",
        "option_values.cc",
        "options.cc",
        "output.cc",
        "placement.cc",
        "rank_output.cc",
        "rank_variables.cc",
        "settings.cc",
        "text_file.cc",
        "topology.cc",
    ],
    hdrs = [
        "command_line.h",
        "cpu_picker.h",
        "host_lists.h",
        "hosts.h",
        "mappers.h",
        "message_lines.h",
        "option_values.h",
        "options.h",
        "output.h",
        "placement.h",
        "rank_output.h",
        "rank_variables.h",
        "settings.h",
        "text_file.h",
        "topology.h",
    ],
    deps = [
        ":node_messages",
        "//common:edit_distance",
        "//common:log",
        "//common:process",
        "//common:ranges",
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

wireup_library(
    name = "sample_topology",
    testonly = True,
    hdrs = ["sample_topology.h"],
    deps = [":inputs"],
)

wireup_fuzzer(
    name = "command_line_fuzzer",
    srcs = ["command_line_fuzzer.cc"],
    deps = [":sample_topology"],
)

wireup_fuzzer(
    name = "text_fuzzer",
    srcs = ["text_fuzzer.cc"],
    deps = [":inputs"],
)

wireup_test(
    name = "inputs_test",
    srcs = [
        "hosts_test.cc",
        "message_lines_test.cc",
        "placement_test.cc",
    ],
    deps = [":sample_topology"],
)
