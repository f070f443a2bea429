"""Builds on a Dask cluster. Dask itself is imported only when one is used."""

from ort_builds.cluster.builder import ClusterBuilder

__all__ = ["ClusterBuilder"]
