load("//tools/bazel:defs.bzl", "wireup_binary", "wireup_fuzzer", "wireup_library", "wireup_test")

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
    name = "doctor",
    srcs = [
        "doctor.cc",
        "plugin_search.cc",
        "slurm_conf.cc",
    ],
    hdrs = [
        "doctor.h",
        "findings.h",
        "plugin_search.h",
        "slurm_conf.h",
    ],
    visibility = ["//:slurm_plugins_users"],
    deps = [
        ":plugin_file",
        "//common:log",
        "//common:settings",
        "//drivers:registry",
        "//drivers:switch_driver",
        "//drivers/container:container_driver",
        "//slurm_plugins/mpi:settings",
        # The doctor examines each driver that is registered.
        "//drivers/aries:register",
        "//drivers/cncu:register",
        "//drivers/federation:register",
    ],
)

FAKE_PLUGINS = {
    "fake_stock.so": ("Stock", "0x160508"),
    "fake_ours.so": ("Wireup", "0x160508"),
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
