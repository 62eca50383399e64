# The one list of what is installed, for ./dev install and for both kinds of package.

# What a user needs to run jobs with no administrator. It builds with no source of Slurm's.
PMI2RUN = [
    "completions/pmi2run",
    "//docs/man:pmi2run.1",
    "//pmi2/client:libpmi.so.0",
    "//pmi2/client:libpmi2.so.0",
    "//pmi2/pmix/host:wireup-pmix",
    "//pmi2/run:pmi2run",
]

sh_binary(
    name = "install_pmi2run",
    srcs = ["install.sh"],
    data = PMI2RUN,
)

sh_binary(
    name = "install",
    srcs = ["install.sh"],
    data = PMI2RUN + [
        "completions/wireupctl",
        "//:CHANGELOG.md",
        "//common:version.h",
        "//docs:manual",
        "//docs/examples:embed.cc",
        "//docs/man",
        "//pmi2:libwireup-pmi2.so.0",
        "//pmi2:public_headers",
        "//pmi2/pmix:enroot_hook",
        "//slurm_plugins:plugins",
        "//slurm_plugins/container:pam_wireup.so",
        "//slurm_plugins/guard:wireup-guard",
        "//slurm_plugins/guard:wireup-guard.service",
        "//slurm_plugins/pmix",
        "//slurm_plugins/wireupctl",
    ],
    visibility = ["//testing/e2e/install:__pkg__"],
)
