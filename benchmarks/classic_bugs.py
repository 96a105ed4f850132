"""The classic BUGS examples: are the means right, and how fast do they come beside JAGS?

    python benchmarks/classic_bugs.py FOLDER [--only seeds,rats] [--jags FILE.json]

FOLDER is packages/nimble/inst/classic-bugs of the repository nimble-dev/nimble. Each test*.cmd runs
unedited, in a copy of its folder. Both programs are timed from reading the script to the written
CODA files, and are judged on those files. mixwell runs in this process, so its import isn't counted.
JAGS gets `load glm` as a first line. Its results are kept in the --jags file, and reused.
"""

import argparse
import contextlib
import json
import re
import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import mixwell as pm
from mixwell.api.scripts import run_script
from mixwell.bugs.datafiles import read_bugs_data

TOLERANCE = 0.15
# JAGS takes minutes over these, so its rate is measured on a tenth of their updates.
SLOW_IN_JAGS = ("cervix.bug", "lsat2.bug", "schools.bug")


def summarised(run, script):
    """The seconds that `run` takes, and the mean, sd and bulk ESS of each scalar that it writes."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(script.parent, scratch, dirs_exist_ok=True)
        with contextlib.chdir(scratch):
            began = time.perf_counter()
            run(Path(script.name))
            seconds = time.perf_counter() - began
            files = sorted(Path().glob("CODAchain*.txt"))
            chains = np.array([pd.read_csv(f, sep=r"\s+", header=None)[1] for f in files], float)
            index = [line.split() for line in Path("CODAindex.txt").read_text().splitlines()]
    draws = {name: chains[:, int(first) - 1 : int(last)] for name, first, last in index}
    table = {name: [x.mean(), x.std(), float(pm.ess(x))] for name, x in draws.items()}
    return {"seconds": seconds, "table": table}


def with_jags(script):
    text = script.read_text()
    if re.search("|".join(SLOW_IN_JAGS), text):
        text = re.sub(r"update (\d+)", lambda found: f"update {int(found[1]) // 10}", text)
    script.write_text("load glm\n" + text)
    subprocess.run(["jags", script], check=True, capture_output=True)


def with_mixwell(script):
    run_script(script, seed=1, progressbar=False)


def benchmark_values(script, names):
    """The mean and sd of each scalar, from the R matrix beside the script."""
    path = script.with_name(f"bench-{script.stem}.R")
    if not path.exists():
        return {}
    (values,) = read_bugs_data(path).values()
    if values.ndim == 1:
        return {next(iter(names)): values}
    labels = re.findall(r'"([^"]+)"', path.read_text().split("Dimnames")[1])
    return dict(zip(labels, values, strict=False))


def worst_error(table, truth):
    """The largest difference in means, in standard deviations."""
    if not truth or not truth.keys() <= table.keys():
        return np.nan
    errors = [(abs(table[name][0] - row[0]), row[1]) for name, row in truth.items()]
    return max(error / sd if sd else np.inf if error > 1e-6 else 0.0 for error, sd in errors)


def rate(result):
    return pd.Series([row[2] for row in result["table"].values()]).min() / result["seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="folders or folder/testN, with commas")
    parser.add_argument("--jags", type=Path, help="where JAGS's results are kept")
    parser.add_argument("--jags-only", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    kept = json.loads(options.jags.read_text()) if options.jags and options.jags.exists() else {}
    if not options.jags_only:
        pm.sample(model=pm.from_bugs("model { x ~ dnorm(0, 1) }"), progressbar=False)
    ratios, right = [], []
    print("example           mixwell s   ESS/s   JAGS s   ESS/s   ratio   error: benchmark  JAGS")
    for script in sorted(options.folder.resolve().glob("vol*/*/test*.cmd")):
        name = f"{script.parent.name}/{script.stem}"
        if options.only and not {name, script.parent.name} & set(options.only.split(",")):
            continue
        if name not in kept:
            try:
                kept[name] = summarised(with_jags, script)
            except subprocess.CalledProcessError:
                # JAGS refuses Ice, whose initial values include a computed node.
                kept[name] = {"seconds": np.nan, "table": {}}
            if options.jags:
                options.jags.write_text(json.dumps(kept))
        if options.jags_only:
            continue
        ours, theirs = summarised(with_mixwell, script), kept[name]
        truths = benchmark_values(script, ours["table"]), theirs["table"]
        errors = [worst_error(ours["table"], truth) for truth in truths]
        ratios.append(rate(ours) / rate(theirs))
        right.append(any(error <= TOLERANCE for error in errors))
        print(
            f"{name:18} {ours['seconds']:7.2f} {rate(ours):8.0f} {theirs['seconds']:7.2f} "
            f"{rate(theirs):8.0f} {ratios[-1]:7.2f} {errors[0]:15.3f} {errors[1]:8.3f}"
            + "  WRONG"
            * (not right[-1]),
            flush=True,
        )
    if ratios:
        print(f"{sum(right)} of {len(right)} are within {TOLERANCE} sd")
        print(f"geometric mean of the ratios: {np.exp(np.nanmean(np.log(ratios))):.2f}")


if __name__ == "__main__":
    main()
