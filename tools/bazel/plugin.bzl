"""The slurm_plugin macro."""

load(":defs.bzl", "wireup_binary")

def slurm_plugin(type, description, deps, id = 0, **kwargs):
    """Builds a Slurm plugin: type "switch/federation" gives switch_federation.so.

    Args:
      type: Slurm's plugin_type.
      description: Slurm's plugin_name, which it prints in its logs.
      deps: an adapter, and for a driver its registration.
      id: Slurm's plugin_id, for the kinds of plugin that have one.
      **kwargs: passed to cc_binary.
    """
    wireup_binary(
        name = type.replace("/", "_") + ".so",
        srcs = ["//slurm_plugins/support:identity.cc"],
        local_defines = [
            "WIREUP_PLUGIN_TYPE='\"%s\"'" % type,
            "WIREUP_PLUGIN_NAME='\"%s\"'" % description,
            "WIREUP_PLUGIN_ID=%d" % id,
        ],
        deps = deps + [
            "//slurm_plugins/support:plugin",
            "//slurm_plugins/support:slurm_api",
            "//tools/bazel:plugin.lds",
            # Last, so that the linker knows by then all that is wanted from it.
            "@embedded_abseil//:library",
        ],
        features = ["-supports_start_end_lib"],
        linkshared = True,
        linkopts = [
            "-Wl,--version-script=$(location //tools/bazel:plugin.lds)",
            # Slurm closes plugins that it only inspects; our statics must outlive that.
            "-Wl,-z,nodelete",
            # Some of Slurm's symbols exist in one daemon only.
            "-Wl,-z,lazy",
            # Gold exports template instances despite the version script.
            "-fuse-ld=bfd",
        ],
        **kwargs
    )
