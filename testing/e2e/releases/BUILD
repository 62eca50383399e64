load("@slurm//:release.bzl", "SLURM_RELEASE")
load("//testing/cluster:defs.bzl", "wireup_e2e_test")

DATA = [
    "//pmi2/pmix/host:wireup-pmix",
    "//slurm_plugins:plugins",
    "//slurm_plugins/guard:wireup-guard",
    "//testing/e2e/pmi:pmi_client.sh",
]

wireup_e2e_test(
    name = "features_test",
    srcs = ["features_test.cc"],
    data = DATA,
    local_defines = ["SLURM_RELEASE=" + SLURM_RELEASE.replace(".", "")],
)

wireup_e2e_test(
    name = "upgrade_test",
    srcs = ["upgrade_test.cc"],
    data = DATA + ["//testing/e2e/job_firewall:reach"],
)
