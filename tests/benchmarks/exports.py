"""`llmfold export` on a long session: time and memory, with masking and without."""

from replay.exports import FORMATS


def run(bench):
    folder, rows = bench.long_session(), []
    for name in FORMATS:
        if bench.only in name:
            masked, unmasked = (
                bench.time_llmfold("export", folder, "--format", name, *flags, rounds=1 if bench.quick else 3)
                for flags in ([], ["--no-mask"])
            )
            rows.append([f"`{name}`", f"{masked.seconds:.1f}", f"{masked.megabytes:.0f}", f"{unmasked.seconds:.1f}"])
    header = ["Format", "Seconds", "Peak MB", "Seconds with `--no-mask`"]
    bench.table("Exporting 1,000 calls that grow to 4 MB (2 GB unfolded)", header, rows)
