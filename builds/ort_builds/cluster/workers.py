"""The workers whose wheels compare with each other, and why the others are refused."""

import logging
import socket
from collections import Counter
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from ort_builds.cache.entries import fingerprint
from ort_builds.cluster import worker
from ort_builds.cluster.connection import Connection, WorkerLost
from ort_builds.errors import Unavailable
from ort_builds.history import Repository, bundles
from ort_builds.source.recipe import Recipe
from ort_builds.source.tools.choice import choose_toolchain
from ort_builds.source.tools.host import probe


class Workers:
    def __init__(self, connection: Connection, repo: Repository, recipe: Recipe, python: Path) -> None:
        self._connection = connection
        name = fingerprint(socket.gethostname(), repo.git_dir)
        self._request = (recipe, python, probe(python, [], repo.cache).python, bundles.source_url(repo), name)
        self.refusals: dict[str, str] = {}
        self.setups: dict[str, worker.Setup] = {}
        self.names: dict[str, str] = {}
        self.toolchain: dict[str, str] = {}
        """This machine's, so that builds made here compare too. If it cannot build, that of most workers."""
        with suppress(Unavailable):
            local = choose_toolchain(recipe, python, repo.cache)
            if local.has_compilers:
                self.toolchain = local.identity()

    def accepted(self) -> dict[str, bool]:
        """Whether each accepted worker is idle, by address. Raises `Unavailable` if every worker is refused."""
        present = self._connection.workers()
        newcomers = {
            address: setup for address in present if address not in self.names and (setup := self._meet(address))
        }
        identities = {address: setup.toolchain.identity() for address, setup in newcomers.items()}
        if identities and not self.toolchain:
            counts = Counter(tuple(each.items()) for each in identities.values())
            self.toolchain = dict(max(counts, key=counts.__getitem__))
        for address, setup in newcomers.items():
            theirs = identities[address] | {"ort-bisect": setup.release}
            ours = self.toolchain | {"ort-bisect": version("ort-bisect")}
            if theirs == ours:
                self.setups[address] = setup
            else:
                self.refuse(
                    address, f"its toolchain differs, so its wheels would not compare ({_contrast(theirs, ours)})"
                )
        if present and all(address in self.refusals for address in present):
            reasons = "; ".join(self.refusals[address] for address in present)
            raise Unavailable(f"no worker can build: {reasons}. Mend that, or leave out --scheduler.")
        return {address: idle for address, idle in present.items() if address in self.setups}

    def refuse(self, address: str, reason: str) -> None:
        self.setups.pop(address, None)
        self.refusals[address] = f"worker {self.names[address]} is refused: {reason.rstrip('.')}"
        logging.getLogger(__name__).warning("%s.", self.refusals[address])

    def _meet(self, address: str) -> worker.Setup | None:
        name = self._connection.name(address)
        self.names[address] = address if name == address else f"{name} ({address})"
        try:
            setup: worker.Setup = self._connection.call(address, worker.prepare, *self._request)
        except WorkerLost:
            del self.names[address]
        except (ImportError, AttributeError, TypeError) as error:
            self.refuse(address, f"it needs ort-bisect {version('ort-bisect')} installed ({error})")
        except (Unavailable, OSError) as error:
            self._connection.workers()  # Raises if it is the scheduler that was lost.
            self.refuse(address, str(error))
        else:
            return setup
        return None


def _contrast(theirs: dict[str, str], ours: dict[str, str]) -> str:
    differing = [name for name in ours | theirs if theirs.get(name) != ours.get(name)]
    return ", ".join(f"{name} is {theirs.get(name, 'absent')}, not {ours.get(name, 'absent')}" for name in differing)
