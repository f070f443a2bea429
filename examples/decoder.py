"""Acts like a hardware video decoder: it copies each frame's planes on CUDA's default stream, and waits for them."""

import ctypes
import functools

PLANES = 3
PLANE_BYTES = ctypes.c_size_t(3840 * 2160)
DEFAULT_STREAM = None

driver = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    status = getattr(driver, name)(*arguments)
    if status:
        raise RuntimeError(f"{name} failed with status {status}")


@functools.lru_cache
def surfaces():
    context, decoded, frame = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    for surface in (decoded, frame):
        call("cuMemAlloc_v2", ctypes.byref(surface), PLANE_BYTES)
    return decoded, frame


def next_frame(inputs):
    """Returns nothing, so the next stage uses its seeded frame."""
    decoded, frame = surfaces()
    for _ in range(PLANES):
        call("cuMemcpyDtoDAsync_v2", frame, decoded, PLANE_BYTES, DEFAULT_STREAM)
        call("cuStreamSynchronize", DEFAULT_STREAM)
