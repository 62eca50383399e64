"""The slurm_plugin macro."""

load("@embedded_abseil//:mode.bzl", EMBEDS_ABSEIL = "IS_EMBEDDED")
load("@embedded_protobuf//:mode.bzl", EMBEDS_PROTOBUF = "IS_EMBEDDED")
load("@slurm//:release.bzl", "CONTAINER_KIND", "SLURM_VERSION", "SWITCH_REFUSAL")
load(":defs.bzl", "wireup_binary")

# srun loads a plugin with the user's LD_LIBRARY_PATH, which often holds an older compiler's
# libstdc++. So a plugin has its own copy, if no shared library of ours needs the shared one.
PLUGINS_EMBED_LIBSTDCXX = EMBEDS_ABSEIL and EMBEDS_PROTOBUF

def _file_name(type):
    return type.replace("/", "_") + ".so"

def all_slurm_plugins(name):
    """A filegroup of the plugins that precede it in the BUILD file."""
    native.filegroup(
        name = name,
        srcs = [rule["name"] for rule in native.existing_rules().values() if rule["kind"] == "cc_binary"],
    )

def slurm_plugin(type, description, deps, id = 0, **kwargs):
    """Builds a Slurm plugin: type "switch/federation" gives switch_federation.so.

    Where Slurm calls a job_container plugin a namespace plugin, the file has that name, and the
    old name is an alias.

    Args:
      type: Slurm's plugin_type.
      description: Slurm's plugin_name, which it prints in its logs.
      deps: an adapter, and for a driver its registration.
      id: Slurm's plugin_id, for the kinds of plugin that have one.
      **kwargs: passed to cc_binary.
    """
    name = _file_name(type)
    if type.startswith("switch/") and SWITCH_REFUSAL:
        message = "%s is not built for Slurm %s: %s" % (type, SLURM_VERSION, SWITCH_REFUSAL)
        print(message)  # buildifier: disable=print
        native.genrule(
            name = name + "_refused",
            outs = [name],
            cmd = 'echo "%s" >&2; false' % message,
            tags = ["manual"],
        )
        return
    type = type.replace("job_container/", CONTAINER_KIND + "/")
    if _file_name(type) != name:
        native.alias(name = name, actual = _file_name(type))
    wireup_binary(
        name = _file_name(type),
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
            # Last, so that the linker knows by then all that is wanted from them.
            "@embedded_abseil//:library",
            "@embedded_protobuf//:library",
            "//tools/bazel:static_libstdcxx" if PLUGINS_EMBED_LIBSTDCXX else "@system//:run_path",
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
