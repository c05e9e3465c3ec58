"""`llmfold replay` on a long session, against format version 1's Node.js checker."""

FLAGS = [["--verify"], ["--summary"], ["--seq", "900"], ["--seq", "900", "--raw"], ["--seq", "900", "--response"]]


def run(bench):
    folder = bench.long_session()
    checker = bench.checker(folder)
    tenfold = None if bench.quick else bench.long_session(10_000)
    rows = [["The Node.js checker", f"{checker:.2f}", "1", "", "", ""]] if checker else []
    for flags in FLAGS:
        usual = bench.time_llmfold("replay", folder, *flags)
        row = [f"`replay {' '.join(flags)}`", f"{usual.seconds:.3f}"]
        row += [f"1/{checker / usual.seconds:.0f}" if checker else "", f"{usual.megabytes:.0f}", "", ""]
        if tenfold:
            large = bench.time_llmfold("replay", tenfold, *(flag.replace("900", "9000") for flag in flags), rounds=3)
            row[-2:] = f"{large.seconds:.2f}", f"{large.megabytes:.0f}"
        rows.append(row)
    header = ["Command", "Seconds", "Of the checker's", "Peak MB", "Seconds at 10×", "Peak MB at 10×"]
    bench.table("Reading 1,000 calls that grow to 4 MB (2 GB unfolded)", header, rows)
