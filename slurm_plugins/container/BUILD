load("@slurm//:release.bzl", "HOOKS_FILE")
load("//tools/bazel:defs.bzl", "wireup_binary", "wireup_library", "wireup_proto")

package(default_visibility = ["//:slurm_plugins_users"])

wireup_proto(
    name = "srun_question_proto",
    src = "srun_question.proto",
)

wireup_library(
    name = "container",
    srcs = [
        "adapter.cc",
        "adapter.h",
        "mailbox.cc",
        "mailbox.h",
        "node_facts.cc",
        "node_facts.h",
        "readiness.cc",
        "readiness.h",
        "slurmd_exit.cc",
        "slurmd_exit.h",
        "spank.cc",
        "spank.h",
        "srun_files.cc",
        "srun_files.h",
        "srun_node.cc",
        "srun_node.h",
        "srun_outputs.cc",
        "srun_outputs.h",
        "srun_relay.cc",
        "srun_relay.h",
        "step_files.cc",
        "step_files.h",
        "switch_mounts.cc",
        "switch_mounts.h",
        HOOKS_FILE,
    ],
    deps = [
        ":srun_question_proto",
        "//common:clock",
        "//common:file",
        "//common:hostlist",
        "//common:log",
        "//common:mutex",
        "//common:periodic_thread",
        "//common:process",
        "//common:settings",
        "//common/net:address",
        "//drivers:container_driver",
        "//drivers:registry",
        "//slurm_plugins/support:compat",
        "//slurm_plugins/support:node_contact",
        "//slurm_plugins/support:plugin",
    ],
    alwayslink = True,
)

wireup_binary(
    name = "pam_wireup.so",
    srcs = ["pam_wireup.cc"],
    linkopts = [
        "-lpam",
        "-Wl,--version-script=$(location pam_wireup.lds)",
    ],
    linkshared = True,
    deps = [
        "pam_wireup.lds",
        "//common:unique_fd",
        "//drivers/cncu/linux:layout",
    ],
)
