"""Has ONNX Runtime profile each session's first calls, and write that down however the process ends."""

from __future__ import annotations

import os
import shutil
import signal
import threading
import weakref
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import nvtx
import onnxruntime as ort

from .models import identity
from .reports import FOLDER, new_file, quota, tell
from .wrapping import CREATE, RUNS, wrap

MOST_CALLS, MOST_SESSIONS = quota("profiled_calls"), quota("profiled_sessions")


class _OpenProfile:
    def __init__(self, session: Any, file: Path | None) -> None:
        """Without a file, the profile is the program's own, and we take a copy."""
        self.file, self.calls, self.is_inherited = file, 0, False
        self._number, self._native = session._ort_bisect_number, session._sess
        self._pid = os.getpid()

    def end(self) -> str:
        """Returns the path of the program's own. A signal's handler may come here at any point, and not return."""
        # A child that is terminated just after its fork still holds its parent's file.
        native, written = self._pid == os.getpid() and self._native, ""
        if native and (not self.is_inherited or (self.file and self.calls)):
            copy = self.file or new_file(".json")
            tell(self._number, profile=str(copy), origin_ns=native.get_profiling_start_time_ns)
            written = native.end_profiling()
            if not self.file:
                with suppress(OSError):
                    shutil.copyfile(written, copy)
        self._native = None
        _open.discard(self)
        return written

    def inherit(self, descriptors: dict[Path, int]) -> None:
        """In a forked child, which would write into its parent's file."""
        self.calls, self.is_inherited = 0, True
        if self.file and (descriptor := descriptors.get(self.file.resolve())):
            self.file = new_file(".json")
            with self.file.open("wb") as file:
                os.dup2(file.fileno(), descriptor, inheritable=False)
        self._pid = os.getpid()


_open: set[_OpenProfile] = set()
_sessions_of: Counter[str] = Counter()


def install() -> None:
    ort.InferenceSession._ort_bisect_profile = None
    wrap(ort.InferenceSession, (CREATE,), _profiled)
    wrap(ort.InferenceSession, RUNS, _counted)
    wrap(ort.InferenceSession, ("run_async",), _counted_in_background)
    wrap(ort.InferenceSession, ("end_profiling",), _ending_own_profile)
    wrap(os, ("_exit",), _ending_profiles_first)
    os.register_at_fork(after_in_child=_inherit)
    _catch_termination()


def _profiled(create: Any) -> Any:
    locks = {os.getpid(): threading.Lock()}

    def create_session(session: Any, *arguments: Any, **named: Any) -> None:
        if earlier := session._ort_bisect_profile:
            earlier.end()
        model = identity(session)
        options = session._sess_options = session._sess_options or ort.SessionOptions()
        # Threads may share the options.
        with locks.setdefault(os.getpid(), threading.Lock()):
            _sessions_of[model] += 1
            as_given = options.enable_profiling, options.profile_file_prefix
            is_own = options.enable_profiling and Path(options.profile_file_prefix).parent != FOLDER
            prefix = None if is_own or _sessions_of[model] > MOST_SESSIONS else new_file("")
            if prefix:
                options.enable_profiling, options.profile_file_prefix = True, str(prefix)
            try:
                create(session, *arguments, **named)
            finally:
                options.enable_profiling, options.profile_file_prefix = as_given
        if is_own or prefix:
            profile = session._ort_bisect_profile = _OpenProfile(
                session, prefix and next(FOLDER.glob(f"{prefix.name}_*"))
            )
            _open.add(profile)
            weakref.finalize(session, profile.end)
            _catch_termination()

    return create_session


def _counted(run: Any) -> Any:
    def counted_run(session: Any, *arguments: Any, **named: Any) -> Any:
        nvtx.push_range(Path(session._model_path).stem if session._model_path else session.get_modelmeta().graph_name)
        try:
            return run(session, *arguments, **named)
        finally:
            nvtx.pop_range()
            _count(session._ort_bisect_profile)

    return counted_run


def _counted_in_background(run_async: Any) -> Any:
    def counted_run(session: Any, *arguments: Any, **named: Any) -> Any:
        _count(session._ort_bisect_profile)
        return run_async(session, *arguments, **named)

    return counted_run


def _count(profile: _OpenProfile | None) -> None:
    if profile:
        profile.calls += 1
        if profile.file and profile.calls >= MOST_CALLS:
            profile.end()


def _ending_own_profile(end_profiling: Any) -> Any:
    def end(session: Any) -> Any:
        profile = session._ort_bisect_profile
        if profile and profile.file:
            return ""
        return profile.end() if profile and not profile.is_inherited else end_profiling(session)

    return end


def _ending_profiles_first(leave: Any) -> Any:
    def end_and_leave(*arguments: Any) -> None:
        for profile in list(_open):
            profile.end()
        leave(*arguments)

    return end_and_leave


def _catch_termination() -> None:
    """That is how a `multiprocessing.Pool` ends its workers, and a script its server."""

    def terminate(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)

    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _ending_profiles_first(terminate))


def _inherit() -> None:
    descriptors = {link.resolve(): int(link.name) for link in Path("/proc/self/fd").iterdir()}
    for profile in _open:
        profile.inherit(descriptors)
