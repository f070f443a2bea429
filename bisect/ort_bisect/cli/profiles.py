"""Commands that store, query and compare profiles."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ort_bisect.cli.options import EXISTING_FILE, db_option, json_option, option
from ort_bisect.errors import BadRequest
from ort_profiles.text import printable

csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV on stdout.")


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=EXISTING_FILE)
@click.option("--as", "name", metavar="NAME", help="Make one profile of all the files, each ORT profile a stage.")
@click.option("--stage", "stages", metavar="NAME", multiple=True, help="The stage of each file, in order.")
@option("--warmup RUNS", "How many runs are warm-up.  [default: detected]", type=click.IntRange(0))
@db_option
@json_option
def import_command(
    files: Sequence[Path], name: str | None, stages: Sequence[str], warmup: int | None, db: Path, as_json: bool
) -> None:
    """Store ORT profiles, Nsight reports or exports, or bundles.

    Without --as, each file becomes a profile named after it. If any file is refused, none is stored.

    \b
    Examples:
      ort-bisect import old.nsys-rep new.nsys-rep
      ort-bisect import copy.json infer.json --as old
      ort-bisect import regression.zip
    """
    from ort_profiles.bundle import import_bundle, is_bundle
    from ort_profiles.importing import default_name, import_profile
    from ort_profiles.profiles import list_profiles, profile_names
    from ort_profiles.records import ProfileFile
    from ort_profiles.store import Store

    if name is not None and not (name.strip() and name.isprintable()):
        raise BadRequest("--as needs a name of printable characters.")
    if len(stages) > len(files) or not all(stage.strip() and stage.isprintable() for stage in stages):
        raise BadRequest("Give --stage a printable name, at most once for each file.")
    bundles = [path for path in files if path.is_file() and is_bundle(path)]
    if bundles and (name or stages or warmup is not None):
        raise BadRequest(f"{bundles[0]} is a bundle, which names its own profiles. Import it with no other option.")
    stage_of = dict(zip(files, stages, strict=False))
    sources = [ProfileFile(path, stage_of.get(path), warmup_runs=warmup) for path in files if path not in bundles]

    with Store.open(db) as store:
        with store.transaction():
            before = profile_names(store)
            imported = [import_bundle(store, path) for path in bundles]
            names = [profile for bundle in imported for profile in bundle.profiles]
            if name:
                names.append(import_profile(store, name, sources, rename=False))
            else:
                names += [import_profile(store, default_name(source.path), [source]) for source in sources]
        profiles = [row | {"new": row["name"] not in before} for row in list_profiles(store) if row["name"] in names]
    runs = [bundle.run_id for bundle in imported if bundle.run_id is not None]

    if as_json:
        click.echo(json.dumps({"runs": runs, "profiles": profiles}))
        return
    for run_id in runs:
        click.echo(f"Run {run_id} is in the store: `ort-bisect report report.html --run {run_id}` shows it.")
    for row in profiles:
        verb, stage_names = "Stored" if row["new"] else "Already stored", str(row["stages"] or "none")
        click.echo(printable(f"{verb}: {row['name']} ({row['slices']:,} slices; stages: {stage_names[:200]})"))


@click.command("diff")
@click.argument("good")
@click.argument("bad")
@db_option
@json_option
def diff_command(good: str, bad: str, db: Path, as_json: bool) -> None:
    """Say why BAD is slower or faster than GOOD. Each is a stored profile's name, or a file.

    \b
    Examples:
      ort-bisect diff old.sqlite new.sqlite
      ort-bisect diff run1-1.13.1 run1-1.14.0 --json
    """
    from ort_bisect.cli.tables import print_parts, render_findings
    from ort_profiles.diff import difference
    from ort_profiles.importing import open_profile

    found = difference(open_profile(db, good), open_profile(db, bad))
    if as_json:
        click.echo(json.dumps(asdict(found)))
        return
    click.echo(found.summary)
    if found.findings:
        print_parts([render_findings(found.findings)])
    for note in found.notes:
        click.echo(f"Note: {note}")


@click.command("percentiles")
@click.option("--run", "run_id", type=click.IntRange(1, 2**62), metavar="ID", help="Only this run.")
@option("--candidate NAME", "Only this one, of --run or the latest run; twice for side by side.", many="candidates")
@click.option("--profile", "profiles", metavar="NAME", multiple=True, help="Only this one; twice for side by side.")
@click.option("--name", metavar="SLICE", help="Only slices of this name, such as model_run.")
@click.option("--stage", metavar="NAME", help="Only this stage.")
@option("--source timed|profiled", "Only the timed calls, or only the profiles.")
@click.option("--include-warmup", "warmup", is_flag=True, help="Count session creation and warm-up too, from profiles.")
@db_option
@csv_option
@json_option
def percentiles_command(
    run_id: int | None,
    candidates: Sequence[str],
    profiles: Sequence[str],
    db: Path,
    as_csv: bool,
    as_json: bool,
    **only: Any,
) -> None:
    """Show how long items, stages, nodes and kernels take. CSV and JSON are in nanoseconds.

    Items and stages come from the timed calls that a verdict rests on, and the rest from profiles. Each row names its
    source. Of two sides, what changed most comes first.

    A p90 takes 10 calls and a p99 takes 100. With fewer, it is left empty.

    \b
    Examples:
      ort-bisect percentiles --run 1
      ort-bisect percentiles --candidate 1.20.1 --candidate 1.22.0
      ort-bisect percentiles --profile old --profile new --stage infer
    """
    from ort_bisect.cli.percentiles import COLUMNS, every_row, print_group
    from ort_bisect.cli.tables import print_csv, print_json_rows
    from ort_profiles.percentile_sides import SideFinder
    from ort_profiles.percentiles import Source, Wanted
    from ort_profiles.store import Store

    wanted = Wanted(**only)
    if profiles and (run_id or candidates):
        raise BadRequest("Give either --profile, or --run and --candidate.")
    if wanted.warmup and wanted.source == Source.TIMED:
        raise BadRequest("Timed calls are stored without their warm-up. Leave out --include-warmup or --source.")
    with Store.open(db, create=False) as store:
        finder = SideFinder(store, wanted)
        if profiles:
            groups = finder.of_profiles(profiles)
        elif candidates:
            groups = finder.of_candidates(run_id, candidates)
        else:
            groups = finder.of_run(run_id) if run_id else finder.everything()
    groups = [group for group in groups if any(side.rows for side in group.sides)]
    if not groups and (wanted.name or wanted.stage):
        or_warmup = "" if wanted.warmup else ", or add --include-warmup"
        raise BadRequest(f"No slice matches. Leave out --name and --stage to see what there is{or_warmup}.")
    if as_json or as_csv:
        (print_json_rows if as_json else print_csv)(COLUMNS, every_row(groups))
        return
    for group in groups:
        print_group(group, wanted)
    if not groups:
        click.echo("Nothing of that kind is stored. `run`, `compare` and `trend` store timed calls with --metric time.")


@click.command("sql")
@click.argument("query")
@click.option("--profile", metavar="NAME", help="Make `slice` hold this profile alone, with ids from 0 in time order.")
@db_option
@csv_option
@json_option
def sql_command(query: str, profile: str | None, db: Path, as_csv: bool, as_json: bool) -> None:
    """Query the store, read-only. Times are in nanoseconds.

    Views: slice, stage_time, operator_time, node_time, kernel_time, stream_use, call, step, finding.

    \b
    Examples:
      ort-bisect sql "SELECT * FROM operator_time" --profile new
      ort-bisect sql "SELECT avg(dur) FROM slice WHERE name = 'model_run' AND NOT warmup" --profile new
    """
    from ort_bisect.cli.tables import print_csv, print_json_rows, print_table
    from ort_profiles.query import stream_query
    from ort_profiles.store import Store

    with Store.open(db, create=False) as store, stream_query(store, query, profile) as answer:
        (print_json_rows if as_json else print_csv if as_csv else print_table)(*answer)


@click.command("list")
@db_option
@json_option
def list_command(db: Path, as_json: bool) -> None:
    """Show the store's runs and profiles.

    \b
    Example:
      ort-bisect list --db results.db
    """
    from ort_bisect.cli.tables import print_table
    from ort_profiles.profiles import list_profiles
    from ort_profiles.runs import list_runs
    from ort_profiles.store import Store

    with Store.open(db) if db.exists() else Store.temporary() as store:
        contents = {"runs": list_runs(store), "profiles": list_profiles(store)}
    if as_json:
        click.echo(json.dumps(contents))
        return
    for title, rows in contents.items():
        click.echo(f"{title.capitalize()}:" if rows else f"No {title} in {db}.")
        if rows:
            print_table(list(rows[0]), (list(row.values()) for row in rows), most=len(rows))
            click.echo()


COMMANDS: list[click.Command] = [import_command, diff_command, percentiles_command, sql_command, list_command]
