"""Each command as a whole process, beside the process that does its job today; and the data readers."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from jobs import Job

# A varying-intercept logistic regression, in each language.
BUGS = """model {
  for (i in 1:length(y)) { y[i] ~ dbern(p[i]); logit(p[i]) <- b * x[i] + u[site[i]] }
  for (j in 1:max(site)) { u[j] ~ dnorm(a, tau) }
  a ~ dnorm(0, 0.1); b ~ dnorm(0, 0.1); tau ~ dgamma(2, 1)
}"""
PYTHON = """
def model(data):
    a, b, tau = pm.Normal("a", 0, tau=0.1), pm.Normal("b", 0, tau=0.1), pm.Gamma("tau", 2, 1)
    u = pm.Normal("u", a, tau=tau, shape=int(data["site"].max()))
    pm.Bernoulli("y", logit_p=b * data["x"] + u[data["site"] - 1], observed=data["y"])
"""
PYMC = f"""import arviz as az, pandas as pd, pymc as pm
{PYTHON}
with pm.Model():
    model({{name: x.to_numpy() for name, x in pd.read_csv("data.csv").items()}})
    trace = pm.sample(chains=4, nuts_sampler="nutpie", random_seed=1)
print(az.summary(trace, var_names=["a", "b", "tau"])["ess_bulk"].min())
"""
SCRIPT = """load glm
model in "model.bug"
data in "data.R"
compile, nchains(4)
initialize
update 500
monitor a
monitor b
monitor tau
update 1000
coda *
"""
CODA = 'x <- coda::read.openbugs("", quiet=TRUE); print(summary(x)); print(coda::gelman.diag(x))'
MIXWELL = [sys.executable, "-m", "mixwell"]
RUN = ["--data", "data.csv", "--monitor", "a,b,tau", "--seed", "1", "--json"]


def in_new_folder():
    os.chdir(tempfile.mkdtemp())


def process(*words):
    return lambda: subprocess.run(words, capture_output=True, text=True, check=True).stdout


def python(program):
    return process(sys.executable, "-c", program)


def write_model(rows):
    in_new_folder()
    rng = np.random.default_rng(1)
    site, x = np.arange(rows) % int(rows**0.5), rng.normal(size=rows).round(3)
    y = rng.logistic(0.7 * x + rng.normal(-0.5, 0.8, rows)[site]) > 0
    data = pd.DataFrame({"site": site + 1, "x": x, "y": y.astype(int)})
    data.to_csv("data.csv", index=False)
    dump = "".join(f"{name} <- c{tuple(column.tolist())}\n" for name, column in data.items())
    files = {"data.R": dump, "model.bug": BUGS, "model.py": f"import mixwell as pm\n{PYTHON}"}
    for name, text in (files | {"script.cmd": SCRIPT}).items():
        Path(name).write_text(text)


def coda_ess(_):
    from arviz_stats.base import array_stats

    chains = [np.loadtxt(f"CODAchain{n}.txt")[:, 1].reshape(3, -1) for n in (1, 2, 3, 4)]
    return array_stats.ess(np.stack(chains, 1)).min()


def json_ess(printed):
    return min(row["ess_bulk"] for row in json.loads(printed).values())


def declare(job, prepare, **engines):
    """Each engine is a call, or one with its ESS, on the files that `prepare` writes."""
    for engine, calls in engines.items():
        job.by(engine)(lambda size, calls=calls: prepare(size) or calls)


def command(name, sizes=(100, 2000, 10_000), unit="rows"):
    return Job(f"mixwell {name}", "command line", sizes, unit)


jags = process("jags", "script.cmd")
declare(
    command("jags", (100, 600, 3000)),
    write_model,
    mixwell=(process(*MIXWELL, "jags", "script.cmd"), coda_ess),
    JAGS=(jags, coda_ess),
)
declare(
    command("run model.bug", (100, 600, 3000)),
    write_model,
    mixwell=(process(*MIXWELL, "run", "model.bug", *RUN), json_ess),
    **{"JAGS and coda": (lambda: (jags(), process("Rscript", "-e", CODA)()), coda_ess)},
)
declare(
    command("run model.py"),
    write_model,
    mixwell=(process(*MIXWELL, "run", "model.py", *RUN), json_ess),
    nutpie=(python(PYMC), lambda printed: float(printed.split()[-1])),
)
declare(
    command("evidence", (100, 400, 2000)),
    write_model,
    mixwell=process(*MIXWELL, "evidence", "model.bug", "--data", "data.csv", "--seed", "1"),
)
declare(
    command("demo", (1, 1, 1), "run"), lambda _: in_new_folder(), mixwell=process(*MIXWELL, "demo")
)


def write_trace(scalars):
    import xarray as xr

    in_new_folder()
    draws = np.random.default_rng(1).normal(size=(4, 1000, scalars))
    labels = dict(zip(("chain", "draw", "k"), map(range, draws.shape), strict=True))
    posterior = xr.Dataset({"x": (tuple(labels), draws)}, labels)
    xr.DataTree.from_dict({"posterior": posterior}).to_netcdf("fit.nc", engine="h5netcdf")


SUMMARY = """import arviz_stats, xarray as xr
trace = xr.open_datatree("fit.nc").load()
print(arviz_stats.summary(trace).to_string())
"""
REPORT = f"""{SUMMARY}
import arviz_plots as az
for plot, most in (az.plot_trace_dist, 12), (az.plot_dist, 12), (az.plot_autocorr, 12), (az.plot_pair, 5):
    plot(trace.isel(k=slice(most)), backend="matplotlib").savefig("plot.png")
"""
for name, program in {"summary": SUMMARY, "report": REPORT}.items():
    ours, job = process(*MIXWELL, name, "fit.nc"), command(name, (3, 300, 1500), "scalars")
    declare(job, write_trace, mixwell=ours, ArviZ=python(program))


def reader(title, sizes, file, write, **peers):
    def prepare(rows):
        in_new_folder()
        rng = np.random.default_rng(1)
        table = pd.DataFrame(rng.normal(size=(rows, 4)).round(4), columns=list("abcd"))
        write(table.assign(a=table["a"].mask(table["b"] > 2), n=rng.poisson(30, rows)), file)

    job = Job(f"read {title}", "data file", sizes, "rows of 5")
    declare(job, prepare, **{peer: lambda read=read: read(file) for peer, read in peers.items()})

    @job.by("mixwell")
    def _(rows):
        from mixwell.datafiles import entries_of

        prepare(rows)
        return lambda: [entry.read(True) for entry in entries_of(file) if not entry.spare]


EUROPEAN = {"sep": ";", "decimal": ","}
reader(
    "CSV",
    (100, 200_000, 1_000_000),
    "data.csv",
    lambda table, file: table.to_csv(file, index=False),
    pandas=pd.read_csv,
)
reader(
    "CSV with a title and decimal commas",
    (100, 200_000, 1_000_000),
    "data.csv",
    lambda table, file: Path(file).write_text(
        "Trial 7\n\n" + table.to_csv(index=False, **EUROPEAN)
    ),
    pandas=lambda file: pd.read_csv(file, skiprows=2, **EUROPEAN),
)
reader(
    "xlsx",
    (100, 4000, 20_000),
    "data.xlsx",
    lambda table, file: table.to_excel(file, index=False),
    pandas=pd.read_excel,
)
reader(
    "JSON",
    (100, 100_000, 500_000),
    "data.json",
    lambda table, file: table.to_json(file, orient="records"),
    pandas=pd.read_json,
)
