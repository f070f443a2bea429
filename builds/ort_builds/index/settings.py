"""The package indexes that the user has set up for uv or pip."""

import configparser
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

from platformdirs import PlatformDirs
from platformdirs.unix import Unix
from unearth import PackageFinder

from ort_builds.credentials import without_credentials
from ort_builds.errors import BadCandidate
from ort_common.system import IS_WINDOWS

PUBLIC_INDEX = PackageFinder().sources[0]["url"]


@dataclass(frozen=True)
class IndexConfig:
    index: str
    extra_indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    trusted_hosts: tuple[str, ...] = ()
    certificate: str | None = None
    offline: bool = False
    pools_indexes: bool = False
    """pip takes the best match from all its indexes. uv stops at the first that knows the name."""

    @classmethod
    def read(cls) -> "IndexConfig":
        """Variables come before files, and uv's settings before pip's."""
        uv_files, uv_variables = _uv_files(), _variables("UV_")
        settings = _pip_files() | uv_files | _variables("PIP_") | uv_variables
        chosen = settings.get("default-index") or settings.get("index-url")
        extras = f"{settings.get('index', '')} {settings.get('extra-index-url', '')}".split()
        return cls(
            index=_without_name(chosen) if chosen else PUBLIC_INDEX,
            extra_indexes=tuple(map(_without_name, extras)),
            find_links=tuple(settings.get("find-links", "").replace(",", " ").split()),
            trusted_hosts=tuple(f"{settings.get('trusted-host', '')} {settings.get('insecure-host', '')}".split()),
            pools_indexes=not {"index", "extra-index-url", "index-strategy"} & {*uv_files, *uv_variables},
            certificate=settings.get("cert"),
            offline=any(settings.get(key, "").lower() in ("1", "true", "yes", "on") for key in ("no-index", "offline")),
        )

    def uv_variables(self) -> dict[str, str]:
        """These settings as uv reads them. Variables, unlike arguments, keep passwords out of the process list."""
        variables = {
            # Left unsaid where it is uv's own default, so that a requirements file's --index-url holds.
            "UV_DEFAULT_INDEX": None if self.index == PUBLIC_INDEX else self.index,
            "UV_INDEX": " ".join(self.extra_indexes),
            "UV_INSECURE_HOST": " ".join(self.trusted_hosts),
            "UV_INDEX_STRATEGY": "unsafe-best-match" if self.pools_indexes else None,
            "SSL_CERT_FILE": self.certificate,
        }
        return {name: value for name, value in variables.items() if value}


def _without_name(index: str) -> str:
    name, _, url = index.partition("=")
    return url if url and "/" not in name else index


def _variables(prefix: str) -> dict[str, str]:
    return {
        name.removeprefix(prefix).lower().replace("_", "-"): value
        for name, value in os.environ.items()
        if name.startswith(prefix) and value
    }


def _xdg_config_folder() -> Path:
    """pip and uv read it on macOS too."""
    return Unix().user_config_path


def _pip_files() -> dict[str, str]:
    folders, home = PlatformDirs("pip", appauthor=False, roaming=True), Path.home()
    if IS_WINDOWS:
        files = [folder / "pip.ini" for folder in (folders.site_config_path, home / "pip", folders.user_config_path)]
    else:
        files = [folders.site_config_path / "pip.conf", Path("/etc/pip.conf"), home / ".pip/pip.conf"]
        files += [_xdg_config_folder() / "pip/pip.conf", folders.user_config_path / "pip.conf"]
    if chosen := os.environ.get("PIP_CONFIG_FILE"):
        files = [] if chosen == os.devnull else [*files, Path(chosen)]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(files, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        problem = without_credentials(str(error))
        raise BadCandidate(f"pip's configuration cannot be read: {problem}. Correct that file.") from None
    sections = [section for section in ("global", "install") if parser.has_section(section)]
    return {key.replace("_", "-"): value for section in sections for key, value in parser.items(section)}


def _uv_files() -> dict[str, str]:
    settings: dict[str, str] = {}
    chosen = os.environ.get("UV_CONFIG_FILE")
    usual = [Path("/etc/uv/uv.toml"), _xdg_config_folder() / "uv/uv.toml"]
    if IS_WINDOWS:
        folders = PlatformDirs("uv", appauthor=False, roaming=True)
        usual = [folders.site_config_path / "uv.toml", folders.user_config_path / "uv.toml"]
    for path in [Path(chosen)] if chosen else usual:
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.is_file() else {}
        except (ValueError, RecursionError) as error:
            raise BadCandidate(f"{path} is not valid TOML: {error}. Correct that file.") from None
        table |= table.get("pip", {})
        indexes = [index for index in table.get("index", []) if not index.get("explicit")]
        default = next((index["url"] for index in indexes if index.get("default")), table.get("index-url"))
        extras = [index["url"] for index in indexes if not index.get("default")] + table.get("extra-index-url", [])
        if default:
            settings["index-url"] = default
        if extras:
            settings["index"] = " ".join(extras)
    return settings
