# The parallel programs that the demo, the end-to-end tests and the benchmarks launch.

load("//tools/bazel:defs.bzl", "wireup_binary", "wireup_library")

package(default_visibility = ["//visibility:public"])

[wireup_binary(
    name = name,
    srcs = [
        source,
        "mpi_support.h",
    ],
    local_defines = [
        "MPICH_SKIP_MPICXX",
        "OMPI_SKIP_MPICXX",
    ],
    deps = [mpi],
) for name, source, mpi in [
    ("mpi_hello", "mpi_hello.cc", "@system//:mpich"),
    ("mpi_peer", "mpi_peer.cc", "@system//:mpich"),
    ("mpi_scenario", "mpi_scenario.cc", "@system//:mpich"),
    ("openmpi_hello", "mpi_hello.cc", "@system//:openmpi"),
    ("openmpi_peer", "mpi_peer.cc", "@system//:openmpi"),
    ("openmpi_scenario", "mpi_scenario.cc", "@system//:openmpi"),
]]

wireup_library(
    name = "exchange",
    srcs = ["exchange.cc"],
    hdrs = ["exchange_client.h"],
    visibility = ["//visibility:private"],
)

# These two link Slurm's own client libraries, as users' programs do. LD_LIBRARY_PATH switches
# them to ours.
wireup_binary(
    name = "exchange_pmi1",
    srcs = ["exchange_pmi1.cc"],
    linkopts = ["-lpmi"],
    deps = [":exchange"],
)

wireup_binary(
    name = "exchange_pmi2",
    srcs = ["exchange_pmi2.cc"],
    linkopts = ["-lpmi2"],
    deps = [":exchange"],
)

wireup_binary(
    name = "exchange_pmix",
    srcs = ["exchange_pmix.cc"],
    deps = [
        ":exchange",
        "@system//:pmix",
    ],
)

[wireup_binary(
    name = name,
    srcs = [
        name + ".cc",
        "pmix_support.h",
    ],
    deps = ["@system//:pmix"],
) for name in [
    "pmix_scenario",
    "pmix_walk",
]]

wireup_binary(
    name = "own_leader",
    srcs = ["own_leader.cc"],
    deps = ["//pmi2"],
)

wireup_binary(
    name = "two_agents",
    srcs = ["two_agents.cc"],
    deps = ["//pmi2"],
)

# Stands for the libstdc++ of an older compiler: it has that soname, and lacks the later versions.
genrule(
    name = "old_libstdcxx",
    outs = ["old_libstdcxx.so"],
    cmd = "echo 'GLIBCXX_3.4 {};' >$@.lds && " +
          "gcc -shared -o $@ -Wl,-soname,libstdc++.so.6,--version-script=$@.lds -xc /dev/null",
)
