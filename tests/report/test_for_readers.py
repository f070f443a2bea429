"""What a report leaves out, or words otherwise, for somebody who did not run the search."""

import json
import shutil
from dataclasses import replace

import pytest

from ort_bisect.share.report.for_readers import without_next_steps
from ort_common.sentences import joined, public, quoted, say
from ort_profiles.importing import import_profile
from ort_profiles.records import CandidateLevel, ProfileContext, ProfileFile, Result
from ort_profiles.runs import finish_run, start_run
from ort_profiles.store import Store
from recordings import CPU_PROFILE, DATA, SETUP


@pytest.mark.parametrize(
    ("note", "shown"),
    [
        (say("`ort-bisect report` draws both timelines."), ""),
        (say("It is 1.5 times slower. To see why, raise --timeout."), "It is 1.5 times slower."),
        (say("Also, memory is {ratio}x (--metric {name}).", ratio=2, name=public("memory")), "Also, memory is 2x."),
        (joined([say("It hung."), say("Raise --max-time to {seconds}.", seconds=5)]), "It hung."),
        (say("It stopped at {title}.", title=quoted("Mend --parallel. And")), "It stopped at Mend --parallel. And."),
        (quoted("An old run was noisy. Try --threads 1."), "An old run was noisy."),
    ],
)
def test_next_steps_for_the_terminal_are_left_out(note, shown):
    assert without_next_steps(note) == shown


def test_a_released_run_loses_them_too_and_two_outcomes_get_no_chart(cli, tmp_path):
    shutil.copyfile(DATA / "stored/schema-2.db", cli.db)
    cli("report", tmp_path / "report.html", "--run", "2")
    page = (tmp_path / "report.html").read_text().split('id="charts">')[0]
    assert "AveragePool_1" in page and "shrink" not in page and 'class="chart"' not in page


def report_of(cli, tmp_path, candidates, command="run", notes=()):
    with Store.open(cli.db) as store:
        run_id = start_run(store, replace(SETUP, command=command))
        finish_run(store, run_id, Result("range", say("So."), processes=30, candidates=candidates, notes=list(notes)))
    cli("report", tmp_path / "report.html")
    page, charts = (tmp_path / "report.html").read_text().split('id="charts">')
    return page, json.loads(charts.split("</script>")[0])


def test_a_trend_is_drawn_relative_to_the_first_release_that_ran(cli, tmp_path):
    ran = [CandidateLevel(f"1.{n}.0", "release", ratio=ratio, value=5e6 * ratio) for n, ratio in ((15, 1), (16, 2))]
    page, charts = report_of(cli, tmp_path, [CandidateLevel("1.14.0", "release", untestable="too old"), *ran], "trend")
    assert charts["metric"]["layout"]["yaxis"]["title"]["text"] == "time per item, relative to 1.15.0"
    assert [trace["y"] for trace in charts["metric"]["data"]] == [[1, 2], [0]]
    assert "10 ms" in page and "p99" not in page


def test_commits_count_as_built_wherever_that_was(cli, tmp_path):
    commits = [CandidateLevel(digit * 40, "commit", ratio=1) for digit in "12"]
    note = say("The package index was not used, so only those of --wheels were searched.")
    page, _ = report_of(cli, tmp_path, commits, notes=[note])
    assert "30 fresh processes, with 2 commits built from source." in page
    assert "0 builds" not in page and "package index" not in page


def test_cudnn_has_the_version_that_people_know(cli):
    with Store.open(cli.db) as store:
        for name, number in (("old", "8907"), ("new", "91900")):
            context = ProfileContext(settings={"library.cudnn": number})
            import_profile(store, name, [ProfileFile(CPU_PROFILE)], context=context)
    assert "from 8.9.7 to 9.19.0" in cli("diff", "old", "new").out
