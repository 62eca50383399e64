"""Makes @slurm from the configured Slurm source tree named by WIREUP_SLURM_SOURCE.

@slurm//:headers holds the private headers that no package installs, and two files for each kind of
plugin. KIND_hook_table.inc follows an adapter's hooks, and makes their table. It fails to compile
unless every hook that Slurm will look up is declared, with the type that Slurm will call it by.
KIND_hook_names.inc tells a shim each hook's place in that table.

@slurm//:release.bzl defines:
  SLURM_VERSION     such as "22.05.8"
  SLURM_RELEASE     such as "22.05"
  HOOKS_FILE        the source file with this release's hooks
  HOOK_TABLE        the symbol of a table, with %s for its kind
  CONTAINER_KIND    "job_container", or "namespace" where Slurm has renamed it
  SWITCH_REFUSAL    why no switch plugin is built for this version, or ""
"""

load(":slurm_releases.bzl", "GENERATIONS", "REFUSED", "SWITCH_REFUSED")

# Where Slurm declares each kind's hooks, from its newest release to its oldest.
_INTERFACES = {
    "container": [
        "src/interfaces/namespace.c",
        "src/interfaces/job_container.c",
        "src/slurmd/common/job_container_plugin.c",
    ],
    "mpi": ["src/interfaces/mpi.c", "src/common/slurm_mpi.c"],
    "switch": ["src/interfaces/switch.c", "src/common/switch.c"],
}

# In slurmstepd the container plugin is a SPANK plugin too.
_MORE_HOOKS = {"container": ["slurm_spank_init", "slurm_spank_init_post_opt"]}

_TABLE = """
namespace {{
struct SlurmHooks {{{members}}};
[[maybe_unused]] constexpr SlurmHooks kHooks = {{{hooks}}};
}}

extern "C" const Hook {symbol}[] = {{AsHook(SetLogName), {entries}}};
"""

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "headers",
    hdrs = ["config.h"] + glob(
        ["*.inc", "slurm/*.h", "src/**/*.h"],
        exclude = ["src/plugins/**", "src/sview/**"],
    ),
    includes = ["."],
    visibility = ["@//slurm_plugins:__subpackages__"],
)
"""

def _version(ctx):
    for line in ctx.read("config.h").splitlines():
        if line.startswith("#define SLURM_VERSION_STRING "):
            return line.split('"')[1]
    fail("config.h does not define SLURM_VERSION_STRING: is this Slurm's source?")

def _between(text, start, end):
    return text.partition(start)[2].partition(end)[0]

# Slurm copies the symbols of its list `syms` into a struct of function pointers, with no check.
# This does the same in C++, where the compiler compares the types.
def _write_hooks(ctx, kind, paths, symbol):
    text = ctx.read([path for path in paths if ctx.path(path).exists][0])
    declarations, _, rest = text.partition("static const char *syms[]")
    members = _between(declarations.rpartition("typedef struct")[2], "{", "}")
    symbols = _between(rest, "{", "}").split('"')[1::2]
    if not members or not symbols:
        fail("cannot find the table of hooks in Slurm's " + paths[0])
    names = [name for name in symbols if name != "plugin_id"] + _MORE_HOOKS.get(kind, [])
    first = [kind + "_p_init", kind + "_p_fini"]
    ctx.file(kind + "_hook_table.inc", _TABLE.format(
        members = members,
        hooks = ",\n".join(["nullptr" if name == "plugin_id" else name for name in symbols]),
        symbol = symbol,
        entries = ",\n".join(["AsHook(%s)" % name for name in first + names]),
    ))
    lines = ["WIREUP_HOOK(%d, %s)\n" % entry for entry in enumerate(names, 1 + len(first))]
    ctx.file(kind + "_hook_names.inc", "".join(lines))

def _slurm_headers_impl(ctx):
    source = ctx.os.environ.get("WIREUP_SLURM_SOURCE")
    if not source:
        fail("Slurm's headers are missing. Run ./dev test once, or set WIREUP_SLURM_SOURCE " +
             "to a Slurm source tree in which ./configure has run.")
    for entry in ["config.h", "slurm", "src"]:
        path = ctx.path(source + "/" + entry)
        if not path.exists:
            fail("WIREUP_SLURM_SOURCE=%s has no %s: run ./configure there." % (source, entry))
        ctx.symlink(path, entry)
    version = _version(ctx)
    release = ".".join(version.split(".")[:2])
    if release not in GENERATIONS:
        fail(("Slurm %s is not supported: a plugin built for an interface that it does not know " +
              "could crash the daemons. The supported releases are %s.") %
             (version, ", ".join(GENERATIONS)))
    if version in REFUSED:
        fail("Slurm %s is not supported: %s" % (version, REFUSED[version]))
    constants = {
        "SLURM_VERSION": version,
        "SLURM_RELEASE": release,
        "HOOKS_FILE": "hooks/%s.cc" % GENERATIONS[release],
        "HOOK_TABLE": "wireup_%s_hooks_" + version.replace(".", "_").replace("-", "_"),
        "CONTAINER_KIND": "namespace" if release >= "25.11" else "job_container",
        "SWITCH_REFUSAL": SWITCH_REFUSED.get(version, ""),
    }
    ctx.file("release.bzl", "".join(["%s = %r\n" % item for item in constants.items()]))
    for kind, paths in _INTERFACES.items():
        _write_hooks(ctx, kind, paths, constants["HOOK_TABLE"] % kind)
    ctx.file("BUILD", _BUILD)

slurm_headers = repository_rule(
    implementation = _slurm_headers_impl,
    environ = ["WIREUP_SLURM_SOURCE"],
    local = True,
)
