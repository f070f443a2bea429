"""Finds the likely steps on a cheaper stand-in for the workload. Only the workload itself can confirm one."""
