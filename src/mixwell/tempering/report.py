"""What tempering adds to a trace: the group `ladder`, and the evidence that it found on the way."""

from typing import Any

import numpy as np
import xarray as xr

from mixwell.errors import ModelError
from mixwell.results.estimate import Estimate
from mixwell.results.trace import Trace
from mixwell.tempering.normalising import (
    evidence_along,
    improper_unknowns,
    is_plain_function,
    refusal,
)
from mixwell.tempering.path import Path
from mixwell.tempering.search import Search


def add_ladder(trace: Trace, betas: np.ndarray, **measures: np.ndarray) -> None:
    """`betas` are shaped (chain, rung). A measure is one for each chain, or for each step up."""
    variables: dict[str, Any] = {"beta": (("chain", "rung"), betas)}
    variables |= {name: (("chain", "step")[: x.ndim], x) for name, x in measures.items()}
    trace["ladder"] = Trace(xr.Dataset(variables, {"chain": np.arange(len(betas))}))


def add_evidence(
    trace: Trace, method: str, log_ratio: Estimate, path: Path, search: Search
) -> None:
    """`log_ratio` is that of the normalising constants at the ends of the path."""
    attrs = trace["ladder"].attrs
    attrs["reference"] = "prior" if path.reference is None else "fitted"
    improper = improper_unknowns(search.joint)
    if improper and not is_plain_function(search.joint):
        attrs["improper_prior"] = improper[0]
    else:
        found = evidence_along(path, log_ratio, search)
        attrs |= {"method": method, "log_evidence": found.value, "log_evidence_error": found.error}


def stored_evidence(trace: Any, method: str) -> Estimate | None:
    """What a tempered run has left in its trace, if that is by the method wanted."""
    has_ladder = isinstance(trace, xr.DataTree) and "ladder" in trace.children
    attrs = trace.children["ladder"].attrs if has_ladder else {}
    if "improper_prior" in attrs:
        raise ModelError(refusal(attrs["improper_prior"]))
    if "method" in attrs and method in ("auto", attrs["method"]):
        return Estimate(attrs["log_evidence"], attrs["log_evidence_error"])
    return None
