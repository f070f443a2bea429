"""`trend` over official wheels."""

from models import ROUGHLY, brief_workload, gaps


def test_releases_are_ranked_and_their_samples_stored(product):
    workload = brief_workload(product.folder, "lrn")
    result = product.json("trend", "1.21.0", "v1.20.1", "-w", workload, *ROUGHLY, "--python", "3.10")
    assert (result["best"], gaps(result)) == ("1.20.1", [("1.20.1", "1.21.0")])
    assert [(each["name"], each["rank"]) for each in result["candidates"]] == [("1.20.1", 1), ("1.21.0", 2)]
    medians = product.json("sql", "SELECT median(value) AS time FROM sample GROUP BY candidate ORDER BY candidate")
    assert medians[1]["time"] > 2 * medians[0]["time"]
