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
