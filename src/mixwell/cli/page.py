"""The report: one HTML page that needs no other file, no script and no network."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import click
import jinja2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr

from mixwell import __version__
from mixwell.cli.messages import for_the_shell
from mixwell.cli.tables import Table
from mixwell.plots import plot_autocorr, plot_pair, plot_posterior, plot_trace
from mixwell.results.checks import ESS_PER_CHAIN, RHAT_LIMIT, find_problems
from mixwell.results.summary import as_text
from mixwell.results.trace import SAMPLE_DIMS, Trace, draws_group, posterior_of, scalars_of

Scalars = list[tuple[str, np.ndarray]]

MOST_ROWS, MOST_PLOTTED, MOST_PAIRED = 2000, 12, 5


class Verdict(NamedTuple):
    # "good", "doubtful" or "bad".
    level: str
    headline: str
    reasons: list[str]


def _statistics(trace: Any) -> dict[str, np.ndarray]:
    group = trace.children.get("sample_stats")
    arrays = group.data_vars.items() if group is not None else ()
    return {str(name): x.values for name, x in arrays if x.dims == SAMPLE_DIMS}


def _shortfalls(table: pd.DataFrame, chains: int) -> pd.DataFrame:
    """How many times worse than its limit each diagnostic is."""
    needed = ESS_PER_CHAIN * chains
    return pd.DataFrame({
        "r_hat": (table["r_hat"] - 1) / (RHAT_LIMIT - 1),
        "ess_bulk": needed / table["ess_bulk"],
        "ess_tail": needed / table["ess_tail"],
    })  # fmt: skip


def verdict_on(trace: Any, scalars: Scalars, table: pd.DataFrame) -> Verdict:
    chains = len(scalars[0][1])
    failing = (_shortfalls(table, chains) > 1).any(axis=1)
    if recorded := draws_group(trace).attrs.get("problems"):
        reasons = [str(recorded)]
    else:
        # The run may have been made without checks, or by another program.
        draws = np.stack([x for _, x in scalars], 2, dtype=float)
        reasons = find_problems(draws, _statistics(trace), lambda i: repr(scalars[i][0]))
    reasons = list(map(for_the_shell, reasons))
    if failing.any():
        reasons.append(
            f"{failing.sum():,} of {len(table):,} quantities have R-hat above {RHAT_LIMIT} or an "
            f"effective sample size below {ESS_PER_CHAIN * chains}. They are marked in the summary."
        )
    if broken := [label for label, x in scalars if not np.isfinite(x).all()]:
        reasons.append(f"Some draws of {broken[0]!r} are infinite or undefined.")
    if (table["r_hat"] > 1.1).any():
        return Verdict("bad", "Not converged: don't use these results", reasons)
    if table["ess_bulk"].isna().all():
        reasons.append("There are too few draws, or none of them differ.")
        return Verdict("bad", "Convergence can't be judged", reasons)
    if reasons:
        return Verdict("doubtful", "Not reliable yet: some checks failed", reasons)
    reasons = [
        f"R-hat is at most {table['r_hat'].max():.3f}, and every effective sample size is at least "
        f"{table[['ess_bulk', 'ess_tail']].min(axis=None):,.0f}.",
        "No check can show that the chains have found every mode, or that the model suits the data.",
    ]
    if chains == 1:
        reasons.append(
            "There is only one chain, so its halves were compared. Four are a better test."
        )
    return Verdict("good", "Converged: every check passed", reasons)


def _worth_plotting(scalars: Scalars, table: pd.DataFrame) -> list[int]:
    """Positions: a few that fail a check, then an element of each variable in turn, worst first."""
    badness = _shortfalls(table, len(scalars[0][1])).max(axis=1).fillna(0).to_numpy()
    varying = np.flatnonzero((table["sd"] > 0) & np.isfinite(table["sd"]))
    worst = varying[np.argsort(-badness[varying], kind="stable")]
    variables = pd.Series([scalars[i][0].partition("[")[0] for i in worst], dtype=object)
    turns = variables.groupby(variables).cumcount().to_numpy()
    failing = [i for i in worst[: MOST_PLOTTED // 3] if badness[i] > 1]
    return list(dict.fromkeys([*failing, *worst[np.argsort(turns, kind="stable")]]))


def _picture(plot: Any, trace: Any, scalars: Scalars, **options: Any) -> str:
    # A tree's names can't hold a slash.
    arrays = {label.replace("/", "∕"): (SAMPLE_DIMS, x) for label, x in scalars}
    statistics = {name: (SAMPLE_DIMS, x) for name, x in _statistics(trace).items()}
    groups = {"posterior": xr.Dataset(arrays), "sample_stats": xr.Dataset(statistics)}
    plt.switch_backend("agg")
    # A letter that the font lacks is still right in the summary.
    with warnings.catch_warnings(action="ignore"):
        plot(Trace.of_groups(groups), **options)
        plt.gcf().savefig(file := io.BytesIO(), format="png", dpi=100, metadata={"Software": None})
    plt.close()
    return base64.b64encode(file.getvalue()).decode()


def write_report(
    path: Path, title: str, trace: Any, summary: Table, names: list[str] | None = None
) -> None:
    """`summary` is that of the trace's variables with these names."""
    every = scalars_of(posterior_of(trace, names))
    scalars = [
        (name, every[i][1]) for name, i in zip(summary.labels, summary.positions, strict=True)
    ]
    table = pd.DataFrame(summary.columns, summary.labels)
    chains, draws = scalars[0][1].shape
    order = _worth_plotting(scalars, table)
    plotted, paired = ([scalars[i] for i in sorted(order[:n])] for n in (MOST_PLOTTED, MOST_PAIRED))
    pictures = {}
    if plotted:
        pictures["trace"] = _picture(plot_trace, trace, plotted)
        pictures["posterior"] = _picture(plot_posterior, trace, plotted, hdi_prob=summary.hdi_prob)
        pictures["autocorrelation"] = _picture(plot_autocorr, trace, plotted, max_lag=50)
    if len(paired) > 1:
        pictures["pair"] = _picture(plot_pair, trace, paired)

    marked = (_shortfalls(table, chains) > 1).reindex(columns=table.columns, fill_value=False)
    listed = np.sort(np.argsort(~marked.any(axis=1).to_numpy(), kind="stable")[:MOST_ROWS])
    text = as_text(table.iloc[listed])
    rows = [
        (label, list(zip(cells, marks, strict=True)))
        for label, cells, marks in zip(text.index, text.values, marked.values[listed], strict=True)
    ]
    verdict = verdict_on(trace, scalars, table)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("mixwell.cli", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = pages.get_template("report.html").render(
        title=title,
        version=__version__,
        chains=chains,
        draws=draws,
        verdict=verdict,
        dic=summary.dic,
        columns=table.columns,
        rows=rows,
        count=len(table),
        varying=len(order),
        plotted=[label for label, _ in plotted],
        paired=[label for label, _ in paired],
        pictures=pictures,
    )
    path.write_text(page, encoding="utf-8", errors="replace")
    click.echo(f"{verdict.headline}. The report is in {path}.", err=True)
