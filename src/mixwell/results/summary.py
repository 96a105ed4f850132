"""The table of estimates and diagnostics."""

from typing import Any

import numpy as np
import pandas as pd

from mixwell.results.diagnostics import Columns, Names
from mixwell.results.trace import as_columns, posterior_of, scalar_labels


def summary(
    trace: Any, var_names: Names = None, hdi_prob: float = 0.95, round_to: int | None = None
) -> pd.DataFrame:
    """A row for each scalar: its mean, sd and interval, their Monte Carlo errors, ESS and R-hat."""

    def statistics(c: Columns) -> list[np.ndarray]:
        return [
            c.mean,
            c.sd,
            *c.hdi(hdi_prob),
            c.mcse_mean,
            c.mcse_sd,
            c.ess_bulk,
            c.ess_tail,
            c.rhat_rank,
        ]

    variables = list(posterior_of(trace, var_names).values())
    draws = np.concatenate([as_columns(variable.values) for variable in variables], 2)
    ends = [f"hdi_{round(100 * p, 6):g}%" for p in ((1 - hdi_prob) / 2, (1 + hdi_prob) / 2)]
    table = pd.DataFrame(
        Columns.in_blocks(draws, statistics).T,
        [label for variable in variables for label in scalar_labels(variable)],
        ["mean", "sd", *ends, "mcse_mean", "mcse_sd", "ess_bulk", "ess_tail", "r_hat"],
    )
    return table if round_to is None else table.round(round_to)
