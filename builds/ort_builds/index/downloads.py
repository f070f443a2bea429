"""Fetches files into the cache. A file is there whole and checked, or not at all."""

import hashlib
import ssl
import threading
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import httpx2
from unearth import Link
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import PyPIClient

from ort_builds.cache.entries import Cache, fingerprint
from ort_builds.cache.files import replacing
from ort_builds.cache.inventory import recent_sha256
from ort_builds.credentials import without_credentials
from ort_builds.errors import Unavailable
from ort_builds.index.settings import IndexConfig

ATTEMPTS = 3
_CHECKSUM = "sha256"


class IndexClient(PyPIClient):
    """Trusts every index, and raises when one cannot be read. unearth's own would take such an index for empty."""

    def iter_secure_origins(self) -> Iterable[tuple[str, str, str]]:
        """As for uv, an index that the user named may be plain HTTP."""
        return [("*", "*", "*")]

    def get(self, *arguments: Any, **options: Any) -> httpx2.Response:
        response = super().get(*arguments, **options)
        return response if response.status_code == httpx2.codes.NOT_FOUND else response.raise_for_status()


def open_client(config: IndexConfig, more_indexes: Sequence[str] = ()) -> IndexClient:
    verify = ssl.create_default_context(cafile=config.certificate) if config.certificate else True
    client = IndexClient(trusted_hosts=config.trusted_hosts, verify=verify, timeout=httpx2.Timeout(180, connect=10))
    client.auth = MultiDomainBasicAuth(prompting=False, index_urls=[config.index, *config.extra_indexes, *more_indexes])
    client.follow_redirects = True
    return client


def describe_error(error: Exception) -> str:
    if isinstance(error, httpx2.HTTPStatusError):
        return f"the server answered {error.response.status_code}"
    return without_credentials(str(error)) or type(error).__name__


def is_whole(path: Path, sha256: str | None = None) -> bool:
    """Whether a downloaded file is still as it came."""
    if not path.is_file():
        return False
    if not sha256 and path.with_name(_CHECKSUM).exists():
        sha256 = path.with_name(_CHECKSUM).read_text("utf-8", errors="replace")
    if sha256:
        return recent_sha256(path) == sha256
    # 0.1.0 kept no checksum.
    return path.suffix != ".whl" or zipfile.is_zipfile(path)


def download(
    client: PyPIClient,
    cache: Cache,
    url: str,
    *,
    sha256: str | None = None,
    section: str = "downloads",
    cancelled: threading.Event | None = None,
) -> Path:
    link = Link(url)
    folder = cache.entry(section, sha256[:16] if sha256 else fingerprint(link.split_auth()[1]))
    path = folder / Path(link.filename).name
    with cache.lock(folder):
        if is_whole(path, sha256):
            return path
        folder.mkdir(exist_ok=True)
        for _ in range(ATTEMPTS):
            try:
                _save(client, url, path, sha256, cancelled)
                return path
            except httpx2.HTTPError as error:
                problem = describe_error(error)
    raise Unavailable(f"cannot download {path.name}: {problem}. Run the same command again when that is mended.")


def _save(client: PyPIClient, url: str, path: Path, sha256: str | None, cancelled: threading.Event | None) -> None:
    digest = hashlib.sha256()
    with client.get_stream(url) as response, replacing(path) as file:
        response.raise_for_status()
        for chunk in response.iter_bytes(2**20):
            if cancelled and cancelled.is_set():
                raise Unavailable("the download was cancelled")
            digest.update(chunk)
            file.write(chunk)
        if sha256 not in (None, digest.hexdigest()):
            raise httpx2.HTTPError("its checksum is wrong")
        path.with_name(_CHECKSUM).write_text(digest.hexdigest(), "utf-8")
