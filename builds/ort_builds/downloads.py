"""Fetches files into the cache. A file is there whole and checked, or not at all."""

import hashlib
import ssl
import threading
from collections.abc import Sequence
from pathlib import Path

import httpx2
from unearth import Link
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import PyPIClient

from ort_builds.cache import Cache, fingerprint
from ort_builds.errors import Unavailable
from ort_builds.index_config import IndexConfig

ATTEMPTS = 3


def open_client(config: IndexConfig, more_indexes: Sequence[str] = ()) -> PyPIClient:
    verify = ssl.create_default_context(cafile=config.certificate) if config.certificate else True
    client = PyPIClient(trusted_hosts=config.trusted_hosts, verify=verify, timeout=httpx2.Timeout(180, connect=10))
    client.auth = MultiDomainBasicAuth(prompting=False, index_urls=[config.index, *config.extra_indexes, *more_indexes])
    client.follow_redirects = True
    return client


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
        problem = ""
        for _ in range(ATTEMPTS):
            if path.exists():
                break
            folder.mkdir(exist_ok=True)
            part = folder / "part"
            try:
                digest = _stream(client, url, part, cancelled)
                if sha256 in (None, digest):
                    part.replace(path)
                problem = "its checksum is wrong"
            except httpx2.HTTPStatusError as error:
                problem = f"the server answered {error.response.status_code}"
            except httpx2.HTTPError as error:
                problem = str(error) or type(error).__name__
            finally:
                part.unlink(missing_ok=True)
    if not path.exists():
        raise Unavailable(f"cannot download {path.name}: {problem}. Run the same command again when that is mended.")
    return path


def _stream(client: PyPIClient, url: str, target: Path, cancelled: threading.Event | None) -> str:
    digest = hashlib.sha256()
    with client.get_stream(url) as response, target.open("wb") as file:
        response.raise_for_status()
        for chunk in response.iter_bytes(2**20):
            if cancelled and cancelled.is_set():
                raise Unavailable("the download was cancelled")
            digest.update(chunk)
            file.write(chunk)
    return digest.hexdigest()
