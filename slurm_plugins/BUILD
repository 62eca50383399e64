load("//tools/bazel:plugin.bzl", "all_slurm_plugins", "slurm_core", "slurm_plugin")

package(default_visibility = ["//:slurm_plugins_users"])

CORE = "wireup_core.so"

slurm_core(
    name = CORE,
    deps = [
        "//drivers/aries:register",
        "//drivers/cncu:register",
        "//drivers/federation:register",
        "//drivers/job_firewall:register",
        "//slurm_plugins/container",
        "//slurm_plugins/mpi",
        "//slurm_plugins/switch",
    ],
)

slurm_plugin(
    core = CORE,
    data = [CORE],
    description = "Wireup Compute Node Clean Up",
    type = "job_container/cncu",
)

slurm_plugin(
    core = CORE,
    data = [
        CORE,
        "//pmi2/pmix/host:wireup-pmix",
    ],
    description = "Wireup PMI-1, PMI-2 and PMIx server",
    id = 102,
    type = "mpi/pmi2",
)

[slurm_plugin(
    core = CORE,
    data = [CORE],
    description = description,
    id = id,
    type = "switch/" + name,
) for name, id, description in [
    ("cray_aries", 102, "Wireup: a network for each job"),
    ("federation", 121, "Wireup Federation: adapter windows and network tables"),
    ("job_firewall", 122, "Wireup: only the user of a job reaches its ports"),
]]

# What is installed. This stays last.
all_slurm_plugins(name = "plugins")
