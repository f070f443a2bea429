"""Lean builds: the same wheel for a given workload, for a part of the compiling.

Only the workload's kernels are compiled. Code that only makes a session is not optimised, unless the metric times it.
A lean build must never pass for a full one unnoticed, since a commit may add a fusion that needs another kernel. So it
reports each kernel that it was asked for and lacks, and the sampler drops that process.
"""
