"""Makes @slurm from the configured Slurm source tree named by WIREUP_SLURM_SOURCE.

@slurm//:headers holds the private headers that no package installs.
@slurm//:release.bzl defines SLURM_RELEASE ("22.05") and SLURM_VERSION ("22.05.8").
"""

SUPPORTED_RELEASES = ["22.05", "24.11"]

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "headers",
    hdrs = ["config.h"] + glob(
        ["slurm/*.h", "src/**/*.h"],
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
    if release not in SUPPORTED_RELEASES:
        fail("Slurm %s is not supported. The supported releases are %s." %
             (version, ", ".join(SUPPORTED_RELEASES)))
    ctx.file("release.bzl", "SLURM_RELEASE = %r\nSLURM_VERSION = %r\n" % (release, version))
    ctx.file("BUILD", _BUILD)

slurm_headers = repository_rule(
    implementation = _slurm_headers_impl,
    environ = ["WIREUP_SLURM_SOURCE"],
    local = True,
)
