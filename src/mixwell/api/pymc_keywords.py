"""The keywords of PyMC's functions that mixwell has no use of its own for."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from mixwell.errors import ModelError, refuse_keywords
from mixwell.model import Model

if TYPE_CHECKING:
    from mixwell.results.trace import Trace

# These choose among PyMC's back ends, starts and displays. None changes what is sampled, and a
# Trace serves both as an InferenceData and, through `trace["x"]`, as the older MultiTrace.
_WITHOUT_EFFECT = ["backend", "compile_kwargs", "progressbar_theme"]
_WITHOUT_EFFECT_ON_SAMPLE = """
    return_inferencedata init n_init jitter_max_retries nuts_sampler mp_ctx blas_cores
    keep_warning_stat
"""


def with_pymc_keywords[Function: Callable[..., Any]](function: Function) -> Function:
    """For what follows sampling: PyMC's idle keywords are dropped, and others get a suggestion."""
    known = inspect.signature(function).parameters

    @functools.wraps(function)
    def tolerant(*args: Any, **keywords: Any) -> Any:
        refuse_keywords("idata_kwargs", keywords.pop("idata_kwargs", None) or {}, [])
        # These are found without being named.
        if not set(keywords.pop("sample_dims", None) or ()) <= {"chain", "draw", "sample"}:
            raise ValueError("sample_dims can only be `chain` and `draw`, or `sample`")
        keywords = {name: x for name, x in keywords.items() if name not in _WITHOUT_EFFECT}
        refuse_keywords(function.__name__, keywords, known)
        return function(*args, **keywords)

    return cast(Function, tolerant)


@dataclass
class PymcKeywords:
    """Those of `sample`."""

    target_accept: float | None = None
    max_treedepth: int | None = None
    log_likelihood: Any = False

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> PymcKeywords:
        """Remove PyMC's keywords from those given."""
        for name in _WITHOUT_EFFECT + _WITHOUT_EFFECT_ON_SAMPLE.split():
            keywords.pop(name, None)
        if not keywords.pop("discard_tuned_samples", True):
            raise ValueError(
                "discard_tuned_samples=False is PyMC's: mixwell keeps no warm-up draws"
            )
        nuts = {"max_treedepth": keywords.pop("max_treedepth", None)}
        for name in ("nuts", "nuts_kwargs", "nuts_sampler_kwargs"):
            given = keywords.pop(name, None) or {}
            refuse_keywords(name, given, ["target_accept", "max_treedepth"])
            nuts |= given
        idata = keywords.pop("idata_kwargs", None) or {}
        refuse_keywords("idata_kwargs", idata, ["log_likelihood"])
        return cls(**nuts, **idata)

    def finish(self, trace: Trace, model: Model) -> Trace:
        if self.log_likelihood:
            from mixwell.api.comparison import compute_log_likelihood

            names = None if self.log_likelihood is True else self.log_likelihood
            try:
                compute_log_likelihood(trace, var_names=names, model=model, progressbar=False)
            except ModelError as error:
                # Raising would lose the draws.
                warnings.warn(f"The trace has no log likelihood: {error}", stacklevel=3)
        return trace
