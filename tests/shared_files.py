"""Everything that `bundle` and `report` write, to search for what should not be there."""

import zipfile


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def everything_shared(cli, folder, *options):
    cli("bundle", folder / "out.zip", *options)
    files = unzipped(folder / "out.zip")
    for name in ("out.html", "out.md", "out.json"):
        cli("report", folder / name, *options)
        files[name] = (folder / name).read_bytes()
    return files


def leaks(files, secrets):
    return [(name, secret) for name, data in files.items() for secret in secrets if secret in name.encode() + data]
