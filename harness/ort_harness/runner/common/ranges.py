"""Marks ranges for Nsight Systems. nvtx has no wheel for macOS, and a bundle's reader need not have it."""

try:
    from nvtx import pop_range, push_range
except ModuleNotFoundError:

    def push_range(message: str, payload: int = 0) -> None:
        pass

    def pop_range() -> None:
        pass


__all__ = ["pop_range", "push_range"]
