"""Lean builds: the same wheel for a given workload, for a part of the compiling. docs/lean-builds.md says how."""
