"""The likeliest commits of a search that stopped short of one, as the terminal and reports show them."""

from collections.abc import Iterator, Sequence

from ort_profiles.records import SuspectCommit

HEADING = "Likeliest commits, unconfirmed"


def changed_lines(suspects: Sequence[tuple[str, Sequence[str]]]) -> Iterator[str]:
    """The lines that make the likeliest commits suspects, from each commit's id and `lines`. Only for the terminal."""
    for commit, (place, *lines) in [each for each in suspects if each[1]]:
        yield from (f"{commit[:10]} in {place}", *(f"    {line}" for line in lines), "")


def suspect_lines(suspects: Sequence[SuspectCommit]) -> list[list[str]]:
    """The headings, then the rows."""
    lines = [["step", "commit", "pull request", "subject", "why"]]
    for each in suspects:
        numbers = ", ".join(f"#{number}" for number in each.pull_requests)
        lines.append([each.first_bad, each.commit[:10], numbers, each.subject, each.reason])
    has_steps = len({each.first_bad for each in suspects}) > 1
    return [line if has_steps else line[1:] for line in lines]
