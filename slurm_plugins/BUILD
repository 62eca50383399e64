load("//tools/bazel:plugin.bzl", "all_slurm_plugins", "slurm_plugin")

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
    data = ["//pmi2/pmix/host:wireup-pmix"],
    description = "Wireup PMI-1, PMI-2 and PMIx server",
    type = "mpi/pmi2",
    deps = ["//slurm_plugins/mpi"],
)

slurm_plugin(
    description = "Wireup: a network for each job",
    id = 102,
    type = "switch/cray_aries",
    deps = [
        "//drivers/aries:register",
        "//slurm_plugins/switch",
    ],
)

slurm_plugin(
    description = "Wireup Federation: adapter windows and network tables",
    id = 121,
    type = "switch/federation",
    deps = [
        "//drivers/federation:register",
        "//slurm_plugins/switch",
    ],
)

slurm_plugin(
    description = "Wireup: only the user of a job reaches its ports",
    id = 122,
    type = "switch/job_firewall",
    deps = [
        "//drivers/job_firewall:register",
        "//slurm_plugins/switch",
    ],
)

# What is installed. This stays last.
all_slurm_plugins(name = "plugins")
