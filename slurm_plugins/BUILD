load("//tools/bazel:plugin.bzl", "slurm_plugin")

package(default_visibility = ["//:slurm_plugins_users"])
