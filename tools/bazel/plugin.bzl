"""The slurm_plugin macro, and the core that the shipped plugins share."""

load("@embedded_abseil//:mode.bzl", EMBEDS_ABSEIL = "IS_EMBEDDED")
load("@embedded_protobuf//:mode.bzl", EMBEDS_PROTOBUF = "IS_EMBEDDED")
load("@slurm//:release.bzl", "CONTAINER_KIND", "HOOK_TABLE", "SLURM_VERSION", "SWITCH_REFUSAL")
load(":defs.bzl", "wireup_binary")

# srun loads a plugin with the user's LD_LIBRARY_PATH, which often holds an older compiler's
# libstdc++. So our code has its own copy, if no shared library of ours needs the shared one.
PLUGINS_EMBED_LIBSTDCXX = EMBEDS_ABSEIL and EMBEDS_PROTOBUF

# Last among the dependencies, so that the linker knows by then all that is wanted from them.
_RUNTIME = [
    "@embedded_abseil//:library",
    "@embedded_protobuf//:library",
    "//tools/bazel:static_libstdcxx" if PLUGINS_EMBED_LIBSTDCXX else "@system//:run_path",
]

def _file_name(type):
    return type.replace("/", "_") + ".so"

def _loadable(deps, linkopts = [], **kwargs):
    wireup_binary(
        deps = ["//tools/bazel:plugin.lds"] + deps,
        features = ["-supports_start_end_lib"],
        linkshared = True,
        linkopts = linkopts + [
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

def all_slurm_plugins(name):
    """A filegroup of the core and the plugins that precede it in the BUILD file."""
    native.filegroup(
        name = name,
        srcs = [rule["name"] for rule in native.existing_rules().values() if rule["kind"] == "cc_binary"],
    )

def slurm_core(name, deps, **kwargs):
    """Builds the library that holds the adapters and drivers `deps` for several plugins."""
    _loadable(name = name, deps = deps + _RUNTIME, **kwargs)

def slurm_plugin(type, description, deps = [], id = 0, core = "", **kwargs):
    """Builds a Slurm plugin: type "switch/federation" gives switch_federation.so.

    Where Slurm calls a job_container plugin a namespace plugin, the file has that name, and the
    old name is an alias.

    Args:
      type: Slurm's plugin_type.
      description: Slurm's plugin_name, which it prints in its logs.
      deps: an adapter, and for a driver its registration. The plugin then needs no other file.
      id: Slurm's plugin_id, for the kinds of plugin that have one.
      core: in place of `deps`, the path from the plugin's folder to the slurm_core that has them.
      **kwargs: passed to cc_binary.
    """
    name = _file_name(type)
    kind = type.partition("/")[0].replace("job_", "")
    if kind == "switch" and SWITCH_REFUSAL:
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
    texts = {
        "CORE": core,
        "HOOK_NAMES": kind + "_hook_names.inc",
        "HOOK_TABLE": HOOK_TABLE % kind,
        "PLUGIN_NAME": description,
        "PLUGIN_TYPE": type,
    }
    _loadable(
        name = _file_name(type),
        srcs = ["//slurm_plugins/support:shim.cc"],
        copts = ["-fno-exceptions"],
        local_defines = ["WIREUP_%s='\"%s\"'" % text for text in texts.items()] +
                        ["WIREUP_PLUGIN_ID=%d" % id],
        deps = ["//slurm_plugins/support:shim_headers"] + ([] if core else deps + _RUNTIME),
        linkopts = ["-Wl,--as-needed"] if core else [],
        **kwargs
    )
