"""A stand-in steers the search over releases, and never decides it."""

import time

import pytest

from ort_bisect.change import Change
from ort_bisect.narrow.releases import over_releases
from ort_bisect.narrow.searcher import Searcher
from ort_bisect.scout import scout
from ort_bisect.scout.stand_in import StandIn
from ort_harness.errors import BadWorkload, ProcessFailed
from ort_harness.plan import Plan

RELEASES = 24
PIECE = Plan("piece")


def levels(**from_release):
    """`at0=10, at5=20` is 10 up to the fifth release, and 20 from there on."""
    starts = {int(name[2:]): level for name, level in from_release.items()}
    return [starts[max(start for start in starts if start <= at)] for at in range(RELEASES)]


@pytest.fixture
def search(world, monkeypatch):
    monkeypatch.setattr(scout, "PROCESSES_PER_RELEASE", 1e6)

    def run(whole, piece, stand_ins=lambda *_: [StandIn(PIECE, "a piece")], **options):
        monkeypatch.setattr(scout, "operators", stand_ins)
        behaviours = [lambda plan, at=at: piece[at] if plan is PIECE else whole[at] for at in range(RELEASES)]
        line = world.releases(*behaviours)
        world.start([line[0], line[-1]], **options)
        searcher = Searcher(world.sampler, scout.scout)
        changes = over_releases(searcher, Change(world.goal, line[0], line[-1]), line, is_last=True)
        return {change.bad.label: round(change.ratio, 2) for change in changes if change.is_step}

    return run


def test_the_workload_runs_only_at_the_ends_and_at_the_step(world, search):
    assert search(levels(at0=100, at7=110), levels(at0=2, at7=12)) == {"1.7": 1.1}
    assert {sample.candidate for sample in world.samples} == {"1.0", "1.6", "1.7", "1.23"}


def test_a_step_that_the_stand_in_lacks_is_found_too(search):
    assert search(levels(at0=100, at7=150, at15=180), levels(at0=2, at7=52)) == {"1.7": 1.5, "1.15": 1.2}


def test_a_change_that_comes_twice_is_named_where_it_lasts(search):
    assert search(levels(at0=100, at3=150, at9=100, at18=150), levels(at0=2, at3=52, at9=2, at18=52)) == {"1.18": 1.5}


@pytest.mark.parametrize("piece", [levels(at0=2, at4=12), levels(at0=2), levels(at0=2, at3=ProcessFailed("no"))])
def test_a_stand_in_that_misleads_or_fails_changes_no_answer(search, piece):
    assert search(levels(at0=100, at12=150, at14=100, at19=150), piece) == {"1.19": 1.5}


def test_the_workload_checks_the_later_releases_that_the_stand_in_does_not_run_on(search):
    piece = levels(at0=2, at7=52, at14=ProcessFailed("no"), at16=52)
    assert search(levels(at0=100, at7=150, at14=100, at16=150), piece) == {"1.16": 1.5}


@pytest.mark.parametrize("error", [BadWorkload("unreadable"), OSError(28, "No space"), ValueError("over 2 GB")])
def test_a_stand_in_that_cannot_be_made_is_done_without(search, error):
    def fails(*_):
        raise error

    assert search(levels(at0=100, at7=150), [], fails) == {"1.7": 1.5}


def test_a_stand_in_that_takes_long_to_make_leaves_the_workload_its_time(search, monkeypatch):
    monkeypatch.setattr(scout, "SHARE_OF_TIME_LEFT", 0.001)

    def takes_long(*_):
        for _ in range(1200):  # On Windows, an alarm does not end a sleep.
            time.sleep(0.1)

    assert search(levels(at0=100, at7=150), [], takes_long, max_time=100) == {"1.7": 1.5}
