load("//tools/bazel:defs.bzl", "wireup_binary", "wireup_fuzzer", "wireup_library", "wireup_test")

# The drivers that wireupctl knows. Its code finds them in the registry.
DRIVERS = [
    "//drivers/aries:register",
    "//drivers/cncu:register",
    "//drivers/federation:register",
    "//drivers/job_firewall:register",
]

wireup_binary(
    name = "wireupctl",
    srcs = [
        "discover.cc",
        "discover.h",
        "main.cc",
        "show.cc",
        "show.h",
        "slurm_library.cc",
        "slurm_library.h",
        "status.cc",
        "status.h",
    ],
    visibility = ["//:slurm_plugins_users"],
    deps = [
        ":doctor",
        "//common:report",
        "//common:state_file",
        "//common:version",
        "//pmi2/io:inquiry",
        "//slurm_plugins/mpi:status_socket",
        "//slurm_plugins/support:compat",
        "@system//:run_path",
    ],
)

wireup_library(
    name = "doctor",
    srcs = [
        "doctor.cc",
        "firewall.cc",
        "plugin_search.cc",
        "pmix_checks.cc",
        "site_checks.cc",
        "slurm_conf.cc",
    ],
    hdrs = [
        "doctor.h",
        "drivers.h",
        "findings.h",
        "firewall.h",
        "plugin_search.h",
        "pmix_checks.h",
        "site_checks.h",
        "slurm_conf.h",
    ],
    deps = DRIVERS + [
        ":plugin_file",
        "//common:hostlist",
        "//common:log",
        "//common:settings",
        "//drivers:backend_choice",
        "//drivers:container_driver",
        "//drivers:registry",
        "//drivers:switch_driver",
        "//drivers/net:nftables",
        "//pmi2/io",
        "//pmi2/launch",
        "//pmi2/pmix:peer",
        "//slurm_plugins/mpi:settings",
    ],
)

wireup_library(
    name = "plugin_file",
    srcs = ["plugin_file.cc"],
    hdrs = ["plugin_file.h"],
    deps = [
        "//common:file",
        "@system//:elf",
    ],
)

wireup_fuzzer(
    name = "plugin_file_fuzzer",
    srcs = ["plugin_file_fuzzer.cc"],
    deps = [":plugin_file"],
)

wireup_fuzzer(
    name = "firewall_fuzzer",
    srcs = ["firewall_fuzzer.cc"],
    deps = [":doctor"],
)

FAKE_PLUGINS = {
    "fake_stock.so": ("Stock", "0x160508"),
    "fake_ours.so": ("Wireup", "0x160508"),
    "fake_stock_25_11.so": ("Stock", "0x190b00"),
    "fake_ours_for_25_11.so": ("Wireup", "0x190b00"),
    "fake_ours_for_22_05_9.so": ("Wireup", "0x160509"),
}

[wireup_binary(
    name = file,
    testonly = True,
    srcs = ["fake_plugin.cc"],
    # ASan would pad the constants whose sizes the doctor checks.
    copts = ["-fno-sanitize=all"],
    linkshared = True,
    local_defines = [
        "FAKE_NAME='\"%s\"'" % name,
        "FAKE_VERSION=" + version,
    ],
) for file, (name, version) in FAKE_PLUGINS.items()]

wireup_test(
    name = "doctor_test",
    srcs = ["doctor_test.cc"],
    data = FAKE_PLUGINS.keys(),
    deps = [
        ":doctor",
        "//testing:temp_directory",
    ],
)

wireup_test(
    name = "wireupctl_test",
    srcs = ["wireupctl_test.cc"],
    data = [":wireupctl"],
    deps = [
        "//common:state_file",
        "//common:version",
        "//testing:federation_examples",
        "//testing:temp_directory",
    ],
)
