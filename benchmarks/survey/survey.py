"""Times the public functions and commands, each beside the peers that have the feature.

    python benchmarks/survey/survey.py [PATTERN ...] [--peers-again] [--report]

A pattern picks jobs by a part of their name, or by their module. Peers run under $PEERS_PYTHON, and
only if they have no result yet. Results are kept in $SURVEY_RESULTS, by default `.survey` here.
"""

import argparse
import hashlib
import importlib
import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import psutil
from jobs import JOBS

HERE = Path(__file__).resolve().parent
RESULTS = Path(os.environ.get("SURVEY_RESULTS", HERE / ".survey"))
PATIENCE = 30
TOLERATED_SECONDS = 0.1
# Sorting, and memory that has left the cache, cost a little more than their share.
TOLERATED_GROWTH = 1.3


def clocked(job, engine, size, repeats):
    """The best of some calls, or one call if it is long. Each is prepared afresh."""
    best = None
    for _ in range(repeats):
        prepared = job.engines[engine](size)
        call, ess_of = prepared if isinstance(prepared, tuple) else (prepared, None)
        began = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - began
        if best is None or seconds < best["seconds"]:
            best = {"seconds": seconds, "ess": ess_of and float(ess_of(result))}
        if seconds > 0.2:
            break
    return best


def measure(job, engine):
    """In a process of its own. Each figure is saved at once, since the next may be cut off."""
    warnings.simplefilter("ignore")
    small, middling, large = job.sizes
    stages = [
        ("first", small, 1),
        ("small", small, 3),
        ("middling", middling, 1),
        ("large", large, 1),
    ]
    found = {}
    for stage, size, repeats in stages:
        if stage != "middling" or engine == "mixwell":
            found[stage] = None
            path_of(job, engine).write_text(json.dumps(found))
            found[stage] = clocked(job, engine, size, repeats)
    path_of(job, engine).write_text(json.dumps(found))


def path_of(job, engine):
    return (
        RESULTS
        / f"{hashlib.sha256(f'{job.key} {job.sizes} {engine}'.encode()).hexdigest()[:16]}.json"
    )


def results_of(job, engine):
    path = path_of(job, engine)
    return json.loads(path.read_text()) if path.exists() else {}


def run(job, engine):
    python = (
        sys.executable if engine == "mixwell" else os.environ.get("PEERS_PYTHON", sys.executable)
    )
    command = [python, __file__, "--measure", job.module, job.key, engine]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            complaint = process.communicate(timeout=PATIENCE)[1].decode()
        except subprocess.TimeoutExpired:
            # A peer may be a program that it has started.
            for each in [*process.children(recursive=True), process]:
                each.kill()
            return
    if process.returncode:
        path_of(job, engine).unlink(missing_ok=True)
        print(f"{job.key} by {engine} failed:\n{complaint[-1500:]}", file=sys.stderr)


def cell(result):
    if not result:
        return "cut off"
    return f"{result['seconds']:.2g}" + (f" (ESS {result['ess']:,.0f})" if result["ess"] else "")


def for_the_same_ess(theirs, ours):
    if not theirs:
        return float("inf")
    return theirs["seconds"] * (ours["ess"] / theirs["ess"] if ours["ess"] and theirs["ess"] else 1)


def row(job):
    ours = results_of(job, "mixwell")
    peers = {e: found for e in job.engines if e != "mixwell" and (found := results_of(job, e))}
    if not all(ours.get(stage) for stage in ("first", "small", "middling", "large")):
        return f"| {job.key} | not measured |"
    small, middling, large = job.sizes
    cells, verdicts = [job.key, f"{small:,} and {large:,} {job.unit}", cell(ours["first"])], []
    for stage in ("small", "large"):
        rivals = {e: for_the_same_ess(found.get(stage), ours[stage]) for e, found in peers.items()}
        fastest = min(rivals, key=rivals.get, default=None)
        cells += [
            cell(ours[stage]),
            f"{fastest} {cell(peers[fastest].get(stage))}" if fastest else "–",
        ]
        if fastest and ours[stage]["seconds"] > rivals[fastest] + TOLERATED_SECONDS:
            verdicts.append(f"behind when {stage}")
    in_proportion = ours["middling"]["seconds"] * large / middling
    if ours["large"]["seconds"] > TOLERATED_GROWTH * in_proportion + TOLERATED_SECONDS:
        growth = ours["large"]["seconds"] / ours["middling"]["seconds"]
        verdicts.append(f"{growth:.0f} times as long for {large / middling:.0f} times the size")
    return "| " + " | ".join([*cells, "; ".join(verdicts)]) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--peers-again", action="store_true")
    parser.add_argument("--report", action="store_true", help="print the results that there are")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    RESULTS.mkdir(parents=True, exist_ok=True)
    if options.measure:
        module, key, engine = options.measure
        importlib.import_module(module)
        return measure(JOBS[key], engine)

    for path in sorted(HERE.glob("of_*.py")):
        importlib.import_module(path.stem)
    print("| job | sizes | first call | small | fastest peer | large | fastest peer | gap |")
    print("|---" * 8 + "|")
    for job in JOBS.values():
        if any(pattern in job.key or pattern == job.module for pattern in options.patterns):
            for engine in [] if options.report else job.engines:
                if engine == "mixwell" or options.peers_again or not results_of(job, engine):
                    run(job, engine)
            print(row(job), flush=True)


if __name__ == "__main__":
    main()
