# mpi/pmix, under each name and id that Slurm's own plugin can have. They are installed in a folder
# of their own, so that a site chooses them apart from mpi/pmi2.
#
# srun sends the nodes only its plugin's id, so an srun without Wireup needs them to know each id.

load("//tools/bazel:plugin.bzl", "slurm_plugin")

package(default_visibility = ["//:slurm_plugins_users"])

# Slurm's plugin_id for each major version of libpmix.
IDS = {
    3: 105,
    4: 106,
    5: 107,
    6: 108,
}

[slurm_plugin(
    core = "../wireup_core.so",
    data = ["//slurm_plugins:mpi_pmi2.so"],
    description = "Wireup PMIx, PMI-1 and PMI-2 server",
    id = id,
    type = "mpi/pmix_v%d" % major,
) for major, id in IDS.items()]

VERSIONS = ["mpi_pmix_v%d.so" % major for major in IDS]

# As with Slurm's own, the plain name stands for the version of the machine's libpmix.
genrule(
    name = "plain_name",
    srcs = VERSIONS + ["//pmi2:pmix_version"],
    outs = ["mpi_pmix.so"],
    cmd = """major=$$(sed -n 's/.*PMIX_MAJOR //p' $(location //pmi2:pmix_version))
             cp $(@D)/mpi_pmix_v$$((major < {0} ? major : {0})).so $@""".format(max(IDS)),
)

filegroup(
    name = "pmix",
    srcs = VERSIONS + ["mpi_pmix.so"],
)
