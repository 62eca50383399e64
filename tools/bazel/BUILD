load("@rules_cc//cc:defs.bzl", "cc_library")

exports_files(["plugin.lds"])

# The unwinder, libgcc_s, stays shared: glibc cancels threads with that one.
cc_library(
    name = "static_libstdcxx",
    linkopts = [
        "-l:libstdc++.a",
        # Bazel adds the shared one after this.
        "-Wl,--as-needed",
    ],
    visibility = ["//visibility:public"],
)
