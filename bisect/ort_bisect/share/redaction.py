"""Rules for the few free texts that a report cannot do without."""

import getpass
import platform
import re
from contextlib import suppress
from functools import cache
from pathlib import PurePosixPath

HIDDEN = "(hidden)"

# A path may hold spaces, so everything up to its last separator goes too.
_PATH = re.compile(r"""(?:(?<![\w.)\]/<])(?:~|\.{1,2})?/(?=[^\s/])|\w+://|\b[A-Za-z]:\\)(?:[^\n]*[/\\])?[^\s'"]*""")
_HOME_PATH = re.compile(r"(?<![\w.])(?:/home/|/Users/|[A-Za-z]:\\Users\\).*", re.DOTALL)
_PLAIN_VALUE = re.compile(r"[\w,;:+-]{0,200}|[\d.e+-]+", re.ASCII)
_TUNING_VARIABLE = re.compile(
    r"\w+_NUM_THREADS|OMP_(WAIT_POLICY|PROC_BIND|DYNAMIC)|NVIDIA_TF32_OVERRIDE|CUDA_(LAUNCH_BLOCKING|MODULE_LOADING)"
)
_PRIVATE_OPTION = re.compile(
    r"(^|_)(path|file|filepath|dir|folder|prefix|name|logid|host|key|token|secret|password)(_|$)"
)


def without_local_details(text: str) -> str:
    """Paths, addresses, and this machine's host and user names are taken out."""
    return _local_names().sub(HIDDEN, _PATH.sub(HIDDEN, text))


def without_home_path(name: str) -> str:
    """For node names, which often look like paths and are none."""
    return _HOME_PATH.sub(HIDDEN, name)


def option_value(key: str, value: str) -> str:
    """Only numbers and plain words stay, and only under keys that do not promise a path or a secret."""
    is_private = value and _PRIVATE_OPTION.search(key.rpartition(".")[2].lower())
    return value if _PLAIN_VALUE.fullmatch(value) and not is_private else HIDDEN


def variable_value(name: str, value: str) -> str:
    return option_value(name, value) if _TUNING_VARIABLE.fullmatch(name) else HIDDEN


def candidate_name(name: str) -> str:
    return PurePosixPath(name).name if name.startswith(("/", ".", "~")) or name.endswith(".whl") else name


@cache
def _local_names() -> re.Pattern[str]:
    names = [platform.node(), platform.node().partition(".")[0]]
    with suppress(KeyError, OSError):
        names.append(getpass.getuser())
    telling = [re.escape(name) for name in names if len(name) > 2 and name not in ("root", "localhost")]
    return re.compile(rf"\b({'|'.join(telling)})\b" if telling else "(?!)")
