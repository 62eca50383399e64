"""The Slurm releases that Wireup builds for."""

# Each release, and the generation of Slurm's plugin interface that it has. A generation is named
# after its first release, and has a file hooks/GENERATION.cc in slurm_plugins/switch and /container.
GENERATIONS = {
    "22.05": "22_05",
    "23.02": "22_05",
    "23.11": "22_05",
    "24.05": "24_05",
    "24.11": "24_05",
    "25.05": "24_05",
    "25.11": "25_11",
    "26.05": "25_11",
}

# The versions on which no plugin is built, and why.
REFUSED = {
    "24.05.0": "it never asks a switch plugin to set up a step. Use 24.05.1 or later.",
    "24.11.0": "its container hooks differ from those of every later 24.11. Use 24.11.5 or later.",
}

# The versions on which all but the switch plugins are built, and why.
SWITCH_REFUSED = {
    "24.11.%d" % micro: "its slurmctld forgets a running step's share of the network when it " +
                        "restarts or is reconfigured. Use 24.11.5 or later."
    for micro in [1, 2, 3, 4]
}
