import json
import os
import shutil
import zipfile
from collections import Counter

import pytest
from markdown_it import MarkdownIt
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

from ort_bisect.share.report.timeline import MOST_SLICES
from ort_common.sentences import say
from ort_common.system import IS_LINUX
from ort_profiles.records import Remedy, Sample
from ort_profiles.runs import add_sample, start_run
from ort_profiles.store import Store
from recordings import CPU_PROFILE, NSIGHT_BAD, NSIGHT_GOOD, SETUP, event, node, session, write
from stored_run import store_run

MARKUP = '</script><img src=x onerror="document.title=1"><a href="//localhost">*a*</a> | [b](c) @d {{7*7}}'
QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic")


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        assert not os.environ.get("CI"), "CI must install chromium and chromium-driver"
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for argument in ("--headless", "--disable-gpu", "--no-first-run", "--window-size=1200,1000", *QUIET):
        options.add_argument(argument)
    if IS_LINUX and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def show(browser, cli, path, *options):
    cli("report", path, *options)
    browser.get(path.as_uri())
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    charts = browser.find_elements(By.CLASS_NAME, "chart")
    assert all(chart.find_elements(By.CSS_SELECTOR, ".point") for chart in charts)
    return {chart.get_attribute("id"): chart for chart in charts}


def boxes(browser, colour):
    """Left, right and top of the timeline's bars of one colour, as drawn."""
    return browser.execute_script(
        """return [...document.querySelectorAll('#timeline .barlayer path')]
            .filter(bar => bar.style.fill == arguments[0])
            .map(bar => bar.getBoundingClientRect()).map(box => [box.left, box.right, box.top])""",
        colour,
    )


def test_the_lost_overlap_is_plain_to_see_and_zooms(browser, cli, tmp_path):
    cli("import", NSIGHT_GOOD, NSIGHT_BAD)
    charts = show(browser, cli, tmp_path / "report.html")
    assert list(charts) == ["timeline", "times"]
    assert browser.find_element(By.ID, "unmoved").text.startswith("No kernel changed")
    assert browser.find_element(By.ID, "source").text.startswith("From the profiles")
    assert "ort-bisect" not in browser.find_element(By.TAG_NAME, "body").text
    assert "from 82% to 0%" in browser.find_element(By.ID, "reason").text
    assert "stream 7, default" in charts["timeline"].text

    uploads, kernels = boxes(browser, "rgb(230, 159, 0)"), boxes(browser, "rgb(0, 114, 178)")
    shares = []
    for lane in sorted({top for *_, top in uploads}):
        spans = [(left, right) for left, right, top in uploads if top == lane][1:3]
        below = [(left, right) for left, right, top in kernels if 0 < top - lane < 90]
        both = sum(max(0, min(right, end) - max(left, start)) for left, right in spans for start, end in below)
        shares.append(both / sum(right - left for left, right in spans))
    assert shares[0] > 0.7
    assert shares[1] < 0.1

    span = "const [from, to] = document.getElementById('timeline').layout.xaxis.range; return to - from"
    before = browser.execute_script(span)
    area = charts["timeline"].find_element(By.CLASS_NAME, "nsewdrag")
    ActionChains(browser).click_and_hold(area).move_by_offset(60, 0).move_by_offset(60, 0).release().perform()
    assert browser.execute_script(span) < before / 4


def test_a_run_shows_its_verdict_step_and_skipped_builds(browser, cli, tmp_path):
    store_run(cli.db, tmp_path, subject=MARKUP)
    charts = show(browser, cli, tmp_path / "report.html")
    assert list(charts) == ["operators", "metric", "timeline"]
    assert browser.find_element(By.ID, "verdict").text == "1.21.0 is 1.19 times slower than 1.20.1."
    assert browser.find_element(By.ID, "reason").text.startswith("LRN slowed")
    assert all(text in charts["metric"].text for text in ("1.20.2", "skipped", "1.19x"))
    assert len(charts["metric"].find_elements(By.CLASS_NAME, "yerror")) == 2
    assert browser.find_elements(By.CSS_SELECTOR, "img, a") == []


def test_the_page_names_the_workload_and_leads_with_the_remedy(browser, cli, tmp_path):
    code = 'session = ort.InferenceSession(model, disabled_optimizers={"<b>Fusion"})\nprint(1)'
    remedy = Remedy(kind="setting", text=say("Turn it off."), ratio=1.01, interval=(1, 1.02), code=code)
    store_run(cli.db, tmp_path, remedies=[remedy])
    show(browser, cli, tmp_path / "report.html")
    assert "service.toml" in browser.find_element(By.TAG_NAME, "h1").text
    headings = [each.text for each in browser.find_elements(By.TAG_NAME, "h2")]
    assert headings[:2] == ["What helps", "Operators that account for the change"]
    assert browser.find_element(By.CSS_SELECTOR, "#remedies pre").text == code
    cli("report", tmp_path / "issue.md")
    blocks = [each.content for each in MarkdownIt().parse((tmp_path / "issue.md").read_text()) if each.tag == "code"]
    assert blocks[0].strip() == code


def test_a_speed_up_has_no_alarm_colour_and_tiny_nodes_stay_tiny(browser, cli, tmp_path):
    for side, dur in (("old", 90_000), ("new", 30_000)):
        nodes = [node("big", "Conv", dur), *(node(f"n{number}", "Relu", 2) for number in range(300))]
        cli("import", write(tmp_path / f"{side}.json", session([nodes] * 9)))
    show(browser, cli, tmp_path / "report.html")
    assert "213, 94, 0" not in browser.execute_script("return document.querySelector('.chart').innerHTML")
    assert "0, 158, 115" in browser.find_element(By.CLASS_NAME, "lead").value_of_css_property("border-left-color")
    widths = sorted(right - left for left, right, _ in boxes(browser, "rgb(91, 127, 163)"))
    assert widths[len(widths) // 2] < 0.1


def test_a_report_on_load_time_does_not_chart_run_time(browser, cli, tmp_path):
    store_run(cli.db, tmp_path, metric="load")
    charts = show(browser, cli, tmp_path / "report.html")
    assert list(charts) == ["metric"]
    assert "load time" in charts["metric"].text


def test_names_stay_text_in_the_page_and_its_charts(browser, cli, tmp_path):
    for side, dur in (("good", 100), ("bad", 900)):
        profile = write(tmp_path / "p.json", session([[node(MARKUP, "<b>Op</b>", dur)]] * 9))
        cli("import", profile, "--as", f"<i>{side}", "--stage", '<a href="x">s')
    charts = show(browser, cli, tmp_path / "report.html")
    assert MARKUP in browser.find_element(By.ID, "reason").text
    assert "<b>Op</b>" in charts["operators"].text
    assert '<a href="x">s' in charts["timeline"].text
    assert browser.find_elements(By.CSS_SELECTOR, "img, a, i, b") == []


def test_one_profile_and_an_unfinished_run_have_reports(browser, cli, tmp_path):
    cli("import", CPU_PROFILE)
    assert list(show(browser, cli, tmp_path / "one.html")) == ["operators", "timeline"]
    with Store.open(cli.db) as store:
        add_sample(store, start_run(store, SETUP), Sample("1.13.1", 0, "search", 0, 5e6))
    assert list(show(browser, cli, tmp_path / "cut.html")) == ["metric"]
    assert "did not finish" in browser.find_element(By.ID, "verdict").text


@pytest.mark.parametrize(
    "events",
    [
        [event("Session", "session_initialization", 0, 5)],
        [node("n", "Relu", 0)],
        session([[]]),
        session([[node("n", "Relu", 0)]] * 2),
    ],
    ids=["no run", "no model_run", "no node", "no time"],
)
def test_a_profile_with_next_to_nothing_in_it_can_be_shared(cli, tmp_path, events):
    cli("import", write(tmp_path / "little.json", events), NSIGHT_BAD)
    for names in (["little"], ["little", "little"], ["little", "1.14.0"], ["1.14.0", "little"]):
        cli("report", tmp_path / "r.html", *(f"--profile={name}" for name in names))
        assert 'id="verdict"' in (tmp_path / "r.html").read_text()


def test_the_page_does_not_grow_with_the_profile(cli, tmp_path):
    nodes = [node(f"n{number}", "Relu", 2) for number in range(MOST_SLICES)]
    cli("import", write(tmp_path / "large.json", session([nodes] * 6)))
    cli("report", tmp_path / "report.html")
    charts = json.loads((tmp_path / "report.html").read_text().split('id="charts">')[1].split("</script>")[0])
    assert sum(len(trace["x"]) for trace in charts["timeline"]["data"]) == MOST_SLICES


def test_the_item_in_view_keeps_its_shortest_nodes(cli, tmp_path):
    nodes = [node(f"n{number}", "Relu", 2 + number % 2 * 7) for number in range(MOST_SLICES // 2)]
    cli("import", write(tmp_path / "large.json", session([nodes] * 6)))
    cli("report", tmp_path / "report.html")
    charts = json.loads((tmp_path / "report.html").read_text().split('id="charts">')[1].split("</script>")[0])
    (drawn,) = (trace for trace in charts["timeline"]["data"] if trace["name"] == "node")
    end = charts["timeline"]["layout"]["xaxis"]["range"][1]
    assert sum(0 <= start < end for start in drawn["base"]) >= len(nodes)


def test_markdown_fits_the_issue_form_and_keeps_names_as_text(cli, tmp_path):
    store_run(cli.db, tmp_path, subject="<b>x</b> | *a* [b](c) `d` @e #1")
    cli("report", tmp_path / "issue.md")
    text = (tmp_path / "issue.md").read_text()
    answers = dict(part.strip().split("\n\n", 1) for part in text.split("### ")[1:])
    assert list(answers)[:4] == ["Describe the issue", "To reproduce", "Urgency", "Platform"]
    assert (answers["ONNX Runtime Installation"], answers["Execution Provider"]) == ("Released Package", "Default CPU")
    assert (answers["Architecture"], answers["Is this a quantized model?"]) == ("X64", "No")
    assert "&lt;b&gt;x&lt;/b&gt; | *a* [b](c) `d` @\u200be #1</td>" in MarkdownIt().enable("table").render(text)


def test_a_bundles_script_prints_outputs_where_only_those_changed(cli, tmp_path):
    store_run(cli.db, tmp_path, checks={"speed": "none", "outputs": "regression"})
    cli("bundle", tmp_path / "b.zip")
    assert b"first values" in zipfile.ZipFile(tmp_path / "b.zip").read("repro.py")


def test_markdown_of_profiles_names_their_gpu_and_no_command_of_ours(cli, tmp_path):
    cli("import", NSIGHT_GOOD, NSIGHT_BAD)
    cli("report", tmp_path / "issue.md")
    text = (tmp_path / "issue.md").read_text()
    assert "| gpu | NVIDIA" in text and "| driver |" in text
    assert "own cost.\n\n| Stage | Figure |" in text and "ort-bisect diff" not in text


def test_the_trace_has_every_slice_on_tracks_that_nest(cli, tmp_path):
    cli("import", NSIGHT_GOOD, NSIGHT_BAD)
    for _ in range(2):
        cli("report", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [each for each in events if each["ph"] == "X"]
    assert list(Counter(each["pid"] for each in slices).values()) == [
        row["slices"] for row in cli.json("list")["profiles"]
    ]
    assert round(sum(each["dur"] for each in slices) * 1000) == cli.value("SELECT sum(dur) FROM slice")
    assert "GPU 0 stream 7 default" in [each["args"]["name"] for each in events if each["ph"] == "M"]
    open_ends = {}
    for each in slices:
        start, end = round(each["ts"] * 1000), round((each["ts"] + each["dur"]) * 1000)
        ends = [later for later in open_ends.get(each["tid"], []) if later > start]
        assert end <= min(ends, default=end)
        open_ends[each["tid"]] = [*ends, end]


def test_diff_and_the_report_give_both_totals_or_cannot_compare(cli, tmp_path):
    for name, dur in (("once", 100), ("thrice", 302)):
        cli("import", write(tmp_path / f"{name}.json", session([[node("n", "Relu", dur)]] * 9)))
    cli("import", NSIGHT_BAD)
    for other, words in (
        ("thrice", "from 102 µs to 304 µs an item"),
        ("once", "(1.00x)"),
        ("1.14.0", "Cannot compare"),
    ):
        summary = cli.json("diff", "once", other)["summary"]
        assert words in summary
        assert cli("diff", "once", other).out.startswith(summary)
        cli("report", tmp_path / "r.md", "--profile=once", f"--profile={other}")
        assert summary in (tmp_path / "r.md").read_text()
    assert "Ratio" not in (tmp_path / "r.md").read_text()
