"""`llmfold export` on a long session: time and memory, with masking and without."""

import statistics

from replay.exports import FORMATS


def _timing(bench, folder, name, *flags):
    """Parquet gets an empty folder each round, since it skips what it has written."""
    rounds = []
    for number in range(1 if bench.quick else 3):
        out = ["--out", bench.folder / f"lake-{number}{''.join(flags)}"] * (name == "parquet")
        rounds.append(bench.time_llmfold("export", folder, "--format", name, *out, *flags, rounds=1))
    return statistics.median(timing.seconds for timing in rounds), max(timing.megabytes for timing in rounds)


def run(bench):
    folder, rows = bench.long_session(), []
    for name in [*FORMATS, "parquet"]:
        if bench.only in name:
            (seconds, megabytes), (unmasked, _) = (
                _timing(bench, folder, name),
                _timing(bench, folder, name, "--no-mask"),
            )
            rows.append([f"`{name}`", f"{seconds:.1f}", f"{megabytes:.0f}", f"{unmasked:.1f}"])
    if bench.only in "parquet":
        again = bench.time_llmfold("export", folder, "--format", "parquet", "--out", bench.folder / "lake-0", rounds=3)
        rows.append(["`parquet` again, unchanged", f"{again.seconds:.1f}", f"{again.megabytes:.0f}", "-"])
    header = ["Format", "Seconds", "Peak MB", "Seconds with `--no-mask`"]
    bench.table("Exporting 1,000 calls that grow to 4 MB (2 GB unfolded)", header, rows)
