"""The table of estimates and diagnostics."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mixwell.errors import suggestion, suggests_keywords
from mixwell.results.diagnostics import Columns, Names
from mixwell.results.trace import as_columns, posterior_of, scalar_labels

_DIAGNOSTICS = {
    "mcse_mean": "mcse_mean",
    "mcse_sd": "mcse_sd",
    "ess_bulk": "ess_bulk",
    "ess_tail": "ess_tail",
    "r_hat": "rhat_rank",
}
_KINDS = ("all", "stats", "diagnostics")


@suggests_keywords
def summary(
    trace: Any,
    var_names: Names = None,
    hdi_prob: float = 0.95,
    round_to: int | str | None = None,
    *,
    kind: str = "all",
    group: str | None = None,
    coords: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """A row for each scalar: its mean, sd and interval, their Monte Carlo errors, ESS and R-hat.

    `kind` may keep only the "stats" or only the "diagnostics". `group` names a group other than
    the posterior, and `coords` chooses labels along dimensions.
    """
    if kind not in _KINDS:
        raise ValueError(f"summary has no kind {kind!r}. {suggestion(kind, _KINDS)}")
    ends = [f"hdi_{round(100 * p, 6):g}%" for p in ((1 - hdi_prob) / 2, (1 + hdi_prob) / 2)]
    estimates = [] if kind == "diagnostics" else ["mean", "sd", *ends]
    diagnostics = {} if kind == "stats" else _DIAGNOSTICS

    def statistics(c: Columns) -> list[np.ndarray]:
        first = [c.mean, c.sd, *c.hdi(hdi_prob)] if estimates else []
        return first + [getattr(c, name) for name in diagnostics.values()]

    variables = list(posterior_of(trace[group] if group else trace, var_names, coords).values())
    draws = np.concatenate([as_columns(variable.values) for variable in variables], 2)
    table = pd.DataFrame(
        Columns.in_blocks(draws, statistics).T,
        [label for variable in variables for label in scalar_labels(variable)],
        [*estimates, *diagnostics],
    )
    return table if round_to in (None, "none") else table.round(round_to)
