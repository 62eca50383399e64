# Stand-ins for Slurm's PMI client libraries. They are loaded into users' programs, which may bring
# any C++ runtime or none, so they use the C library alone.

load("//tools/bazel:defs.bzl", "wireup_binary", "wireup_fuzzer", "wireup_library", "wireup_test")

_NO_RUNTIME = [
    "-fno-exceptions",
    "-fno-rtti",
    "-U_GLIBCXX_ASSERTIONS",
]

wireup_library(
    name = "client",
    srcs = [
        "channel.cc",
        "clique.cc",
        "local_store.cc",
        "message.cc",
        "session.cc",
        "shared_store.cc",
        "text.cc",
    ],
    hdrs = [
        "channel.h",
        "clique.h",
        "local_store.h",
        "message.h",
        "session.h",
        "shared_store.h",
        "sync.h",
        "text.h",
    ],
    copts = _NO_RUNTIME,
    deps = [
        "//common:unique_fd",
        "//pmi2/store:store_view",
    ],
)

[wireup_binary(
    name = name,
    srcs = sources,
    copts = _NO_RUNTIME,
    features = ["-supports_start_end_lib"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-soname," + name,
        "-Wl,--as-needed",
        # The session outlives a dlclose, as the connection does.
        "-Wl,-z,nodelete",
        "-fuse-ld=bfd",
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        "exports.lds",
        ":client",
    ],
) for name, sources in [
    ("libpmi2.so.0", ["pmi2.cc"]),
    (
        "libpmi.so.0",
        [
            "pmi1.cc",
            "pmi1_library.h",
            "pmi1_options.cc",
            "pmi1_spaces.cc",
        ],
    ),
]]

wireup_test(
    name = "client_test",
    srcs = ["client_test.cc"],
    tags = ["threaded"],
    deps = [
        ":client",
        "//pmi2/store:key_store",
        "//pmi2/wire:process_mapping",
    ],
)

wireup_fuzzer(
    name = "reply_fuzzer",
    srcs = ["reply_fuzzer.cc"],
    deps = [":client"],
)

wireup_fuzzer(
    name = "shared_store_fuzzer",
    srcs = ["shared_store_fuzzer.cc"],
    deps = [":client"],
)
