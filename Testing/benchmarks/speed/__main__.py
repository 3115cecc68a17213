"""Time every feature through every interface, and the baseline networks."""

import argparse
import re
import tempfile
from pathlib import Path

from toothseg.inference.registry import ENGINES

from .timing import call_in_subprocess, time_command


def print_table(title, headings, rows):
    print(f"\n{title}\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(f'{cell:.2f}' if isinstance(cell, float) else cell for cell in row)} |", flush=True)


def benchmark_baselines(*_):
    print_table("Baseline networks alone", ("Baseline", "s"), call_in_subprocess("baselines.time_baselines")[0].items())


def benchmark_segmentation(scans, output_directory, engines):
    def measure_row(scan, engine):
        cold = time_command("segment", scan, "-o", output_directory / "result", "--model", engine)
        return scan.name, engine, *cold, *call_in_subprocess("library.time_api", scan, engine)

    headings = ("Scan", "Model", "Command, s", "GB", "Warm API, s", "GB")
    print_table("Segmenting", headings, (measure_row(scan, engine) for engine in engines for scan in scans))


def benchmark_formats(scans, output_directory, _):
    times = [call_in_subprocess("library.time_formats", scan, output_directory / "formats")[0] for scan in scans]
    names = dict.fromkeys(name for timings in times for name in timings)
    rows = ((name, *(timings.get(name, "") for timings in times)) for name in names)
    print_table("Writing one format, s", ("Format", *(scan.name for scan in scans)), rows)


def benchmark_batch(scans, output_directory, _):
    (output_directory / "cohort").mkdir()
    for scan in scans:
        (output_directory / "cohort" / scan.name).symlink_to(scan.resolve())
    rows = (
        (name, *time_command("batch", output_directory / "cohort", "-o", output_directory / "batch", run_count=1))
        for name in ("First", "Again")
    )
    print_table(f"A batch of the {len(scans)} scans", ("Run", "s", "GB"), rows)


def benchmark_panel(scans, output_directory, _):
    rows = (call_in_subprocess("panel.time_scan", scan, output_directory)[0] for scan in scans if scan.suffix != ".zip")
    print_table("The panel", ("Scan", "First click, s", "Second, s", "Export, s"), rows)
    print_table(
        "The panel, on the demo's 32 teeth",
        ("Action", "s"),
        call_in_subprocess("panel.time_actions", output_directory)[0].items(),
    )


def benchmark_training(_, output_directory, engines):
    rows = (
        (engine, stage, *times)
        for engine in engines
        for stage, times in call_in_subprocess("library.time_training", engine, output_directory)[0].items()
    )
    print_table("Training", ("Model", "Stage", "Simulating a scan, s", "A step, s"), rows)


BENCHMARKS = {
    "baselines": benchmark_baselines,
    "segmentation": benchmark_segmentation,
    "formats": benchmark_formats,
    "batch": benchmark_batch,
    "panel": benchmark_panel,
    "training": benchmark_training,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="*", type=Path, help="default: simulated scans of three sizes")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    parser.add_argument("--models", nargs="+", default=list(ENGINES))
    parser.add_argument("--seed", type=int, default=5000)
    options = parser.parse_args()
    print(
        re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0],
        call_in_subprocess("baselines.describe_runtime")[0],
        sep=", ",
    )
    with tempfile.TemporaryDirectory() as name:
        output_directory = Path(name)
        if not options.scans:
            call_in_subprocess("library.write_scans", output_directory, options.seed)
        scans = options.scans or sorted(output_directory.iterdir())
        for benchmark in options.only:
            BENCHMARKS[benchmark](scans, output_directory, options.models)


if __name__ == "__main__":
    main()
