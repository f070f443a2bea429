"""Plans the requests that a service is sent."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ort_harness.errors import BadWorkload
from ort_harness.plan import FREE_PORT, RequestPlan
from ort_harness.workload.file_keys import WorkloadKeys
from ort_harness.workload.session_settings import as_text

SYSTEM_FILES = ("thumbs.db", "desktop.ini")


@dataclass(frozen=True, kw_only=True)
class RequestOptions:
    """Those of the command line."""

    request: str | None = None
    request_body: Path | None = None
    request_form: str | None = None
    request_headers: Sequence[str] = ()
    request_clients: int | None = None
    request_rate: float | None = None


def with_request_options(table: dict[str, Any], options: RequestOptions) -> dict[str, Any]:
    """The table of a workload file, with the options in place of its own keys."""
    own = table.get("request", {})
    own = {"url": own} if isinstance(own, str) else own
    if not isinstance(own, dict):
        raise BadWorkload("'request' is one table, as in request.url = \"http://localhost:8000/predict\".")
    given = {
        "url": options.request,
        "body": options.request_body and str(Path(options.request_body).expanduser().absolute()),
        "form": options.request_form,
        "clients": options.request_clients,
        "rate": options.request_rate,
    }
    keys = own | {key: value for key, value in given.items() if value is not None}
    if options.request_headers and isinstance(headers := keys.get("headers", {}), dict):
        keys["headers"] = headers | _header_table(options.request_headers)
    if keys and not own and "url" not in keys:
        raise BadWorkload("the --request- options describe the requests to a server. Give their URL with --request.")
    return table | {"request": keys} if keys else table


def _header_table(lines: Sequence[str]) -> dict[str, str]:
    if not all(":" in line for line in lines):
        raise BadWorkload("write each --request-header as in 'Content-Type: application/json'.")
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}


def plan_requests(workload: WorkloadKeys, folder: Path) -> RequestPlan | None:
    if not (keys := workload.request):
        return None
    if FREE_PORT not in keys.url and any(FREE_PORT in word for word in workload.command):
        raise BadWorkload(f"the command has {FREE_PORT}, and the URL has not. Write http://localhost:{FREE_PORT}/...")
    return RequestPlan(
        url=keys.url,
        bodies=[str(file) for file in _body_files(folder / Path(keys.body).expanduser())] if keys.body else [],
        form_field=keys.form,
        headers={name: as_text(value) for name, value in keys.headers.items()},
        clients=keys.clients,
    )


def _body_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise BadWorkload(f"there is no file or folder {path} with the requests' bodies.")
    files = [each for each in path.iterdir() if each.is_file() and not _is_incidental(each.name)]
    if not files:
        raise BadWorkload(f"the folder {path} holds no file. Put one request's body in each file.")
    return sorted(files)


def _is_incidental(name: str) -> bool:
    return bool(re.match(r"\.|.*~$", name)) or name.lower() in SYSTEM_FILES
