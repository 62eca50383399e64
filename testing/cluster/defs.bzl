"""The rule for tests that start a throwaway cluster."""

load("//tools/bazel:defs.bzl", "wireup_test")

def wireup_e2e_test(name, deps = [], tags = [], size = "large", **kwargs):
    """A GoogleTest program with //testing/cluster. List plugins and programs in `data`."""
    wireup_test(
        name = name,
        size = size,
        main = "//testing/cluster:root_main",
        # Bazel's sandbox has only one user.
        tags = tags + ["e2e", "no-sandbox"],
        deps = deps + ["//testing/cluster:shared_cluster"],
        **kwargs
    )
