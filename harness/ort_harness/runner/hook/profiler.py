"""Has ONNX Runtime profile each session's first calls, and write that down however the process ends."""

from __future__ import annotations

import _thread
import os
import signal
import sys
import threading
import weakref
from collections import Counter
from contextlib import suppress
from typing import Any

import onnxruntime as ort

from ..common import last_words, ranges
from ..common.system import append_to_file, native, read_file, real
from .models import graph_name, identity
from .reports import FOLDER, harmless, new_file, quota, tell
from .wrapping import CREATE, RUNS, with_callback, wrap

MOST_CALLS, MOST_SESSIONS = quota("profiled_calls"), quota("profiled_sessions")
PATIENCE_SECONDS = 2


class _OpenProfile:
    """Ending a profile under a running call aborts the process, so new calls wait until the running ones are done."""

    def __init__(self, session: Any, file: str | None) -> None:
        """Without a file, the profile is the program's own, and we take a copy."""
        self.file, self.is_inherited = file, False
        self._number, self._native = session._ort_bisect_number, session._sess
        self._begin()

    def _begin(self) -> None:
        self._pid, self._calls, self._is_ending = real.getpid(), 0, False
        self._callers: list[int | None] = []
        """The thread of each running call. None for one in the background."""
        self._changed = threading.Condition()

    def before_call(self, caller: int | None) -> None:
        with self._changed:
            if self._is_ending and self._native:
                self._changed.wait_for(lambda: not self._native or not self._callers, PATIENCE_SECONDS)
            self._callers.append(caller)
            self._calls += 1
            self._is_ending |= bool(self.file) and self._calls >= MOST_CALLS

    def after_call(self, caller: int | None) -> None:
        with self._changed:
            self._callers.remove(caller)
            if self._is_ending and not self._callers:
                self.write()
            self._changed.notify_all()

    def end(self) -> None:
        """A signal's handler may come here at any point, though not while its own thread is in ONNX Runtime."""
        # A child that is terminated just after its fork still holds its parent's file and lock.
        if self._pid != real.getpid():
            return
        with harmless, self._changed:
            self._is_ending = True
            if self._changed.wait_for(lambda: set(self._callers) <= {threading.get_ident()}, PATIENCE_SECONDS):
                self.write()

    def write(self) -> str:
        """Returns the path of the program's own."""
        session, written = self._native, ""
        if session and (not self.is_inherited or (self.file and self._calls)):
            copy = self.file or new_file(".json")
            with harmless:
                tell(self._number, profile=copy, origin_ns=session.get_profiling_start_time_ns)
            written = session.end_profiling()
            if not self.file:
                with suppress(OSError):
                    append_to_file(copy, read_file(written))
        self._native = None
        return written

    def inherit(self, descriptors: dict[str, int]) -> None:
        """In a forked child, which would write into its parent's file."""
        self.is_inherited = True
        if self.file and (descriptor := descriptors.get(real.basename(self.file))):
            self.file = new_file(".json")
            with real.open(self.file, "w") as file:
                real.dup2(file.fileno(), descriptor, inheritable=False)
        self._begin()


_profiles: dict[int, _OpenProfile] = {}
"""By the session's number."""
_sessions_of: Counter[str] = Counter()


def install() -> None:
    wrap(ort.InferenceSession, (CREATE,), _profiled)
    wrap(ort.InferenceSession, RUNS, _counted)
    wrap(ort.InferenceSession, ("run_async",), _counted_in_background)
    wrap(ort.InferenceSession, ("end_profiling",), _ending_own_profile)
    wrap(os, ("_exit",), _ending_profiles_first)
    wrap(signal, ("signal",), _keeping_termination_caught)
    if sys.platform == "win32":
        from multiprocessing.process import BaseProcess

        last_words.listen(FOLDER, _end_profiles)
        wrap(BaseProcess, ("terminate",), _asking_for_profiles_first)
    native.after_fork(_inherit)
    _catch_termination()


def _profile_of(session: Any) -> _OpenProfile | None:
    return _profiles.get(getattr(session, "_ort_bisect_number", 0))


def _profiled(create: Any) -> Any:
    locks = {real.getpid(): threading.Lock()}

    def create_session(session: Any, *arguments: Any, **named: Any) -> None:
        if earlier := _profile_of(session):
            earlier.end()
        options = session._sess_options = session._sess_options or ort.SessionOptions()
        if not isinstance(options, ort.SessionOptions):
            create(session, *arguments, **named)
            return
        # Threads may share the options.
        with locks.setdefault(real.getpid(), threading.Lock()):
            as_given, prefix = (options.enable_profiling, options.profile_file_prefix), None
            is_own = options.enable_profiling and not options.profile_file_prefix.startswith(FOLDER)
            with harmless:
                _sessions_of[identity(session)] += 1
                if not is_own and _sessions_of[identity(session)] <= MOST_SESSIONS and real.access(FOLDER, os.W_OK):
                    prefix = new_file("")
                    options.enable_profiling, options.profile_file_prefix = True, prefix
            try:
                create(session, *arguments, **named)
            finally:
                options.enable_profiling, options.profile_file_prefix = as_given
        if is_own or prefix:
            with harmless:
                _open_profile(session, prefix)

    return create_session


def _open_profile(session: Any, prefix: str | None) -> None:
    files = (f"{FOLDER}/{name}" for name in real.listdir(FOLDER))
    file = next(file for file in files if file.startswith(prefix)) if prefix else None
    profile = _profiles[session._ort_bisect_number] = _OpenProfile(session, file)
    weakref.finalize(session, profile.end)
    _catch_termination()


def _counted(run: Any) -> Any:
    def counted_run(session: Any, *arguments: Any, **named: Any) -> Any:
        profile, caller = _profile_of(session), threading.get_ident()
        if profile:
            profile.before_call(caller)
        with harmless:
            ranges.push_range(_label(session))
        try:
            return run(session, *arguments, **named)
        finally:
            with harmless:
                ranges.pop_range()
                if profile:
                    profile.after_call(caller)

    return counted_run


def _label(session: Any) -> str:
    file = real.basename(identity(session))
    return (file.rpartition(".")[0] or file) if session._model_path else graph_name(session)


def _counted_in_background(run_async: Any) -> Any:
    def counted_run(session: Any, *arguments: Any, **named: Any) -> Any:
        if not (profile := _profile_of(session)):
            return run_async(session, *arguments, **named)
        arguments, named = with_callback(arguments, named, lambda outputs, error: profile.after_call(None))
        profile.before_call(None)
        try:
            return run_async(session, *arguments, **named)
        except Exception:
            with harmless:
                profile.after_call(None)
            raise

    return counted_run


def _ending_own_profile(end_profiling: Any) -> Any:
    def end(session: Any) -> Any:
        profile = _profile_of(session)
        if profile and profile.file:
            return ""
        return profile.write() if profile and not profile.is_inherited else end_profiling(session)

    return end


def _end_profiles() -> None:
    for profile in list(_profiles.values()):
        profile.end()


def _asking_for_profiles_first(terminate: Any) -> Any:
    def ask_and_terminate(process: Any) -> None:
        with harmless:
            if process.is_alive():
                last_words.ask(FOLDER, process.pid)
        terminate(process)

    return ask_and_terminate


def _ending_profiles_first(leave: Any) -> Any:
    def end_and_leave(*arguments: Any, **named: Any) -> None:
        _end_profiles()
        leave(*arguments, **named)

    return end_and_leave


def _terminate(number: int, frame: object) -> None:
    _set_handler(number, signal.SIG_DFL)
    real.kill(real.getpid(), number)


_on_termination = _ending_profiles_first(_terminate)
_set_handler = signal.signal


def _keeping_termination_caught(set_handler: Any) -> Any:
    """A server may handle SIGTERM while it makes its sessions, and in the end restore the default and raise it."""

    def set_other_than_default(*arguments: Any, **named: Any) -> Any:
        is_default = arguments == (signal.SIGTERM, signal.SIG_DFL)
        return set_handler(signal.SIGTERM, _on_termination) if is_default else set_handler(*arguments, **named)

    return set_other_than_default


def _catch_termination(is_forked: bool = False) -> None:
    """That is how a `multiprocessing.Pool` ends its workers, and a script its server."""
    if sys.platform == "win32":
        return  # `last_words` serves there.
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _on_termination)
    is_spawned = any("from multiprocessing." in word for word in native.arguments())
    if is_spawned or (is_forked and "multiprocessing" in sys.modules):
        _repeat_termination()


_repeating: dict[int, int] = {}
"""By process, the descriptor to which Python writes the signals that arrive."""


def _repeat_termination() -> None:
    """Python misses a signal that comes just as it begins to wait for a lock, as a pool's worker does when it is ended.

    Without our handler that signal would have killed it, so a thread sends it again.
    """
    if real.getpid() in _repeating or threading.current_thread() is not threading.main_thread():
        return
    main = threading.get_ident()
    arrived, written = real.pipe()
    real.set_blocking(written, False)
    if (own := signal.set_wakeup_fd(written)) not in (-1, *_repeating.values()):
        signal.set_wakeup_fd(own)
    _repeating[real.getpid()] = written

    def repeat() -> None:
        with suppress(OSError):
            while number := real.read(arrived, 1):
                if number[0] == signal.SIGTERM and signal.getsignal(signal.SIGTERM) is _on_termination:
                    real.sleep(PATIENCE_SECONDS)
                    _signal_thread(main, signal.SIGTERM)

    _thread.start_new_thread(repeat, ())


def _signal_thread(thread: int, number: int) -> None:
    if sys.platform != "win32":
        signal.pthread_kill(thread, number)


def _inherit() -> None:
    with harmless:
        descriptors = {real.basename(file): number for number, file in native.files_by_descriptor().items()}
        for profile in _profiles.values():
            profile.inherit(descriptors)
        _catch_termination(is_forked=True)
