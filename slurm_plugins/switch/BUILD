load("@slurm//:release.bzl", "HOOKS_FILE")
load("//tools/bazel:defs.bzl", "wireup_fuzzer", "wireup_library", "wireup_test")

# The part that needs none of Slurm's headers.
wireup_library(
    name = "core",
    srcs = [
        "controller/ledger.cc",
        "job_info.cc",
        "layout.cc",
        "node/task_processes.cc",
    ],
    hdrs = [
        "controller/ledger.h",
        "job_info.h",
        "layout.h",
        "node/task_processes.h",
    ],
    deps = [
        "//common:file",
        "//common:hostlist",
        "//common:log",
        "//common:mutex",
        "//common:pack",
        "//common:status",
        "//drivers:switch_driver",
    ],
)

# With a driver's registration, all that a switch plugin is made of.
wireup_library(
    name = "switch",
    srcs = [
        "adapter.cc",
        "adapter.h",
        "controller/step_manager.h",
        "controller/steps.cc",
        "controller/waiting_sruns.cc",
        "controller/waiting_sruns.h",
        "node/step.cc",
        "records.cc",
        "records.h",
        HOOKS_FILE,
    ],
    data = ["//slurm_plugins/guard:wireup-guard"],
    linkopts = ["-ldl"],
    visibility = ["//:slurm_plugins_users"],
    deps = [
        ":core",
        "//common:clock",
        "//common:file",
        "//common:hostlist",
        "//common:periodic_thread",
        "//common/net:address",
        "//drivers:registry",
        "//slurm_plugins/support:compat",
        "//slurm_plugins/support:plugin",
    ],
    alwayslink = True,
)

wireup_test(
    name = "core_test",
    srcs = ["core_test.cc"],
    deps = [
        ":core",
        "//testing:captured_log",
    ],
)

wireup_test(
    name = "hooks_test",
    srcs = ["hooks_test.cc"],
    data = ["//slurm_plugins:switch_cray_aries.so"],
    linkopts = ["-ldl"],
    # Slurm's library keeps what it allocates.
    tags = ["no-sanitizers"],
    deps = [
        "//slurm_plugins/support:slurm_api",
        "//testing:hex",
        "//testing:temp_directory",
        "//testing/cluster:installation",
    ],
)

wireup_fuzzer(
    name = "unpack_fuzzer",
    srcs = ["unpack_fuzzer.cc"],
    deps = [
        ":core",
        "//drivers:registry",
        "//drivers/aries:register",
        "//drivers/federation:register",
        "//drivers/job_firewall:register",
    ],
)
