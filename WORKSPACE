workspace(name = "wireup")

load("//tools/bazel:embedded_library.bzl", "embedded_library")
load("//tools/bazel:slurm_headers.bzl", "slurm_headers")
load("//tools/bazel:system_libraries.bzl", "system_libraries")

# Bazel would download these. One small stand-in serves for all of them.
[local_repository(
    name = name,
    path = "tools/offline",
) for name in [
    "bazel_skylib",
    "remote_coverage_tools",
    "rules_cc",
    "rules_java",
    "rules_python",
]]

ABSEIL = [
    "absl_btree",
    "absl_flat_hash_map",
    "absl_flat_hash_set",
    "absl_hash",
    "absl_status",
    "absl_statusor",
    "absl_str_format",
    "absl_strings",
    "absl_time",
]

# The distribution's libraries: @system//:NAME, from the pkg-config modules listed.
system_libraries(
    name = "system",
    modules = {
        "absl": ABSEIL,
        "absl_flags": [
            "absl_flags",
            "absl_flags_parse",
            "absl_flags_usage",
        ],
        "elf": ["libelf"],
        "gtest": ["gmock"],
        "gtest_main": ["gmock_main"],
        "hwloc": ["hwloc"],
        "mpich": ["mpich"],
        "openmpi": ["ompi-c"],
        "pmix": ["pmix"],
        "mnl": ["libmnl"],
        "protobuf_lite": ["protobuf-lite"],
        "zlib": ["zlib"],
        "zstd": ["libzstd"],
    },
)

embedded_library(
    name = "embedded_abseil",
    archive_prefix = "absl_",
    folder = "absl",
    modules = ABSEIL,
    variable = "WIREUP_ABSEIL_SOURCE",
)

embedded_library(
    name = "embedded_protobuf",
    archive_prefix = "protobuf",
    folder = "google/protobuf",
    include_root = "src",
    modules = ["protobuf-lite"],
    variable = "WIREUP_PROTOBUF_SOURCE",
)

slurm_headers(name = "slurm")
