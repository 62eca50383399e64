load("//tools/bazel:defs.bzl", "wireup_binary", "wireup_fuzzer", "wireup_library", "wireup_test")

# The drivers that wireupctl knows. Its code finds them in the registry.
DRIVERS = [
    "//drivers/aries:wireupctl",
    "//drivers/cncu:wireupctl",
    "//drivers/federation:wireupctl",
    "//drivers/job_firewall:wireupctl",
]

wireup_binary(
    name = "wireupctl",
    srcs = [
        "discover.cc",
        "discover.h",
        "main.cc",
        "refusals.cc",
        "refusals.h",
        "show.cc",
        "show.h",
        "status.cc",
        "status.h",
    ],
    visibility = ["//:slurm_plugins_users"],
    deps = [
        ":doctor",
        ":json",
        "//common:state_file",
        "//common:version",
        "//pmi2/io:inquiry",
        "//slurm_plugins/guard:slurm_cluster",
        "@system//:run_path",
    ],
)

wireup_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = ["//common:report"],
)

wireup_library(
    name = "doctor",
    srcs = [
        "doctor.cc",
        "pmix_checks.cc",
        "site_checks.cc",
    ],
    hdrs = [
        "doctor.h",
        "drivers.h",
        "pmix_checks.h",
        "site_checks.h",
    ],
    deps = DRIVERS + [
        ":firewall",
        ":plugin_search",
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
    name = "plugin_search",
    srcs = [
        "plugin_search.cc",
        "slurm_conf.cc",
    ],
    hdrs = [
        "findings.h",
        "plugin_search.h",
        "slurm_conf.h",
    ],
    deps = [
        ":plugin_file",
        "//common:hostlist",
        "//common:log",
        "//common:settings",
    ],
)

wireup_library(
    name = "slurm_library",
    srcs = ["slurm_library.cc"],
    hdrs = ["slurm_library.h"],
    visibility = ["//slurm_plugins/guard:__pkg__"],
    deps = [
        ":plugin_search",
        "//pmi2:headers",
        "//slurm_plugins/mpi:status_socket",
        "//slurm_plugins/support:compat",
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

wireup_library(
    name = "firewall",
    srcs = ["firewall.cc"],
    hdrs = ["firewall.h"],
    deps = ["//common:ranges"],
)

wireup_test(
    name = "firewall_test",
    srcs = ["firewall_test.cc"],
    main = "//testing/cluster:root_main",
    tags = [
        "no-sandbox",
        "root",
    ],
    deps = [
        ":firewall",
        "//drivers/net:interfaces",
        "//drivers/net:nftables",
    ],
)

wireup_fuzzer(
    name = "firewall_fuzzer",
    srcs = ["firewall_fuzzer.cc"],
    deps = [":firewall"],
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
        ":json",
        "//common:state_file",
        "//common:version",
        "//testing:federation_examples",
        "//testing:temp_directory",
    ],
)
