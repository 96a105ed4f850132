"""Race samplers on the same models, each run in a fresh process.

    python benchmarks/race/race.py [--set main|second] [--cases line,radon] [--seeds 3]

Every engine runs 4 chains of 1000 draws on its own defaults. The clock runs from the model's
definition to draws in memory, so compiling and warm-up count. `start` is shown apart: imports and
a first fit of an unrelated model, which a user pays once per process. The score is the smallest
ESS, bulk or tail, per second, and mixwell's is set against the best peer's. `z` is the worst
distance of a mean or sd from that peer's, in Monte Carlo standard errors.

Peers run under $PEERS_PYTHON, by default this interpreter.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import main_set
import numpy as np
import second_set
from cases import CASES, Case, MissingDataError

CHAINS, DRAWS = 4, 1000
SETS = {"main": main_set, "second": second_set}
# `best` is stanli with the metric that does better on the model: dense, except on these.
BEST_WITH_A_DIAGONAL = {
    "line",
    "schools",
    "radon",
    "irt",
    "overdispersed",
    "rasch",
    "rats",
    "volatility",
    "counts",
}
TOY = Case(
    dict,
    lambda pm, _: pm.Normal("x", 0, 1),
    ("x",),
    "parameters { real x; } model { x ~ std_normal(); }",
)


def built(pm, case, data):
    with pm.Model() as model:
        case.build(pm, data)
    return model


def read(trace, case):
    return [trace.posterior[v].values for v in case.watch], trace.sample_stats[
        "diverging"
    ].values.sum()


def run_mixwell(case, data, seed):
    import mixwell as pm

    return read(
        pm.sample(DRAWS, random_seed=seed, progressbar=False, model=built(pm, case, data)), case
    )


def run_nutpie(case, data, seed, **options):
    import nutpie
    import pymc as pm

    compiled = nutpie.compile_pymc_model(built(pm, case, data))
    return read(
        nutpie.sample(
            compiled, draws=DRAWS, chains=CHAINS, seed=seed, progress_bar=False, **options
        ),
        case,
    )


def run_stanli(case, data, seed, **options):
    import stanli

    data = {name: np.asarray(value).tolist() for name, value in data.items()}
    model = stanli.Model(stan_code=case.stan, data=data, fast_math=True)
    fit = model.sample(seed=seed, chains=CHAINS, samples=DRAWS, refresh=0, **options)
    return [fit[v] for v in case.watch], fit.divergences.sum()


ENGINES = {
    "mixwell": run_mixwell,
    "stanli": run_stanli,
    "stanli-dense": lambda *args: run_stanli(*args, metric="dense_e"),
    "nutpie": run_nutpie,
    "nutpie-lowrank": lambda *args: run_nutpie(*args, adaptation="low_rank"),
}


def worker(name, engine, seed, out):
    case = CASES[name]
    data, began = case.data(), time.perf_counter()
    ENGINES[engine](TOY, {}, 1)
    started = time.perf_counter()
    draws, divergences = ENGINES[engine](case, data, int(seed))
    seconds = time.perf_counter() - started
    flat = np.concatenate([np.reshape(x, (CHAINS, DRAWS, -1)) for x in draws], 2)
    np.savez(out, draws=flat, seconds=seconds, start=started - began, divergences=divergences)


def measure(name, engine, seed, timeout):
    from arviz_stats.base import array_stats as stats

    python = (
        sys.executable if engine == "mixwell" else os.environ.get("PEERS_PYTHON", sys.executable)
    )
    with tempfile.TemporaryDirectory() as folder:
        command = [python, __file__, "--worker", name, engine, str(seed), f"{folder}/run.npz"]
        subprocess.run(command, check=True, capture_output=True, text=True, timeout=timeout)
        run = dict(np.load(command[-1]))
    columns = np.moveaxis(run.pop("draws"), 2, 0)
    ess = min(
        stats.ess(columns, method="bulk").min(),
        stats.ess(columns, method="tail", prob=(0.05, 0.95)).min(),
    )
    return run | {
        "ess": ess,
        "score": ess / run["seconds"],
        "moments": np.stack([columns.mean((1, 2)), columns.std((1, 2))]),
        "errors": np.stack([stats.mcse(columns, method=method) for method in ("mean", "sd")]),
    }


def race(name, engines, seeds, timeout):
    """Print each engine's medians, and return mixwell's score over the best peer's."""
    results, scores = {}, {}
    for engine in engines:
        try:
            runs = results[engine] = [
                measure(name, engine, seed + 1, timeout) for seed in range(seeds)
            ]
        except subprocess.SubprocessError as error:
            reason = (
                (getattr(error, "stderr", None) or "no answer in time").strip().splitlines()[-1]
            )
            print(f"{name:15} {engine:15} failed: {reason}", flush=True)
            continue
        mid = {key: np.median([run[key] for run in runs]) for key in runs[0]}
        scores[engine] = mid["score"]
        print(
            f"{name:15} {engine:15} {mid['seconds']:7.3f} s  start {mid['start']:4.2f} s"
            f"  ESS {mid['ess']:5.0f}  {mid['score']:9.1f} ESS/s  divergences {mid['divergences']:.0f}",
            flush=True,
        )
    if "mixwell" not in scores or len(scores) < 2:
        return None
    ours, best = scores.pop("mixwell"), max(scores, key=scores.get)
    pairs = zip(results["mixwell"], results[best], strict=True)
    z = np.median(
        [
            np.max(abs(a["moments"] - b["moments"]) / np.hypot(a["errors"], b["errors"]))
            for a, b in pairs
        ]
    )
    print(f"{name:15} {ours / scores[best]:.2f}x {best}, z {z:.1f}", flush=True)
    return ours / scores[best]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--set", choices=SETS, default="main")
    parser.add_argument("--cases")
    parser.add_argument("--engines", default="mixwell,best")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--timeout", type=float, default=300)
    args = parser.parse_args()
    in_set = [
        name for name, case in CASES.items() if case.build.__module__ == SETS[args.set].__name__
    ]
    ratios = []
    for name in args.cases.split(",") if args.cases else in_set:
        try:
            CASES[name].data()
        except MissingDataError as error:
            print(f"{name:15} skipped: {error}")
            continue
        best = "stanli" if name in BEST_WITH_A_DIAGONAL else "stanli-dense"
        if ratio := race(
            name, args.engines.replace("best", best).split(","), args.seeds, args.timeout
        ):
            ratios.append(ratio)
    if ratios:
        print(f"geometric mean {np.exp(np.log(ratios).mean()):.2f}x, worst {min(ratios):.2f}x")


if __name__ == "__main__":
    worker(*sys.argv[2:]) if sys.argv[1:2] == ["--worker"] else main()
