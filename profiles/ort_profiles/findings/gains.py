from ort_profiles.findings.kinds import as_gain

__all__ = ["as_gain"]
