load("//tools/bazel:defs.bzl", "wireup_fuzzer", "wireup_library", "wireup_test")

package(default_visibility = ["//:slurm_plugins_users"])

wireup_library(
    name = "settings",
    srcs = ["settings.cc"],
    hdrs = ["settings.h"],
    deps = ["//pmi2/launch"],
)

wireup_library(
    name = "mpi_conf",
    srcs = ["mpi_conf.cc"],
    hdrs = ["mpi_conf.h"],
    deps = ["//common:key_value"],
)

wireup_library(
    name = "status_socket",
    srcs = ["status_socket.cc"],
    hdrs = ["status_socket.h"],
    deps = [
        "//common:file",
        "//common:periodic_thread",
    ],
)

wireup_library(
    name = "mpi",
    srcs = [
        "entry_points.cc",
        "node_side.cc",
        "node_side.h",
        "other_steps.cc",
        "other_steps.h",
        "spawn_command.cc",
        "spawn_command.h",
        "srun_launch.cc",
        "srun_launch.h",
        "srun_options.cc",
        "srun_options.h",
        "srun_side.cc",
        "srun_side.h",
        "step_type.h",
        "stock_plugin.cc",
        "stock_plugin.h",
    ],
    deps = [
        ":mpi_conf",
        ":settings",
        ":status_socket",
        "//common:file",
        "//common:multi_prog",
        "//common:mutex",
        "//pmi2",
        "//slurm_plugins/support:compat",
        "//slurm_plugins/support:node_contact",
        "//slurm_plugins/support:plugin",
    ],
    alwayslink = True,
)

wireup_fuzzer(
    name = "slurm_text_fuzzer",
    srcs = ["slurm_text_fuzzer.cc"],
    deps = [
        "//common:multi_prog",
        "//pmi2/launch",
    ],
)

wireup_test(
    name = "inputs_test",
    srcs = ["inputs_test.cc"],
    deps = [
        ":settings",
        "//common:multi_prog",
    ],
)
