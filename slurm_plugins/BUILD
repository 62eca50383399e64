load("//tools/bazel:plugin.bzl", "slurm_plugin")

package(default_visibility = ["//:slurm_plugins_users"])

slurm_plugin(
    type = "job_container/cncu",
    description = "Wireup Compute Node Clean Up",
    deps = [
        "//drivers/cncu:register",
        "//slurm_plugins/container",
    ],
)

slurm_plugin(
    id = 102,
    description = "Wireup PMI-1 and PMI-2 server",
    type = "mpi/pmi2",
    deps = ["//slurm_plugins/mpi"],
)
