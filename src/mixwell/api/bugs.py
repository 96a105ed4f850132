"""Models that are written in the BUGS language."""

import os
import re
from typing import Any, NamedTuple

import numpy as np

from mixwell.errors import ModelError, suggests_keywords
from mixwell.model import Model
from mixwell.sampling.seeds import RandomSeed, seed_sequence

__all__ = ["dic", "from_bugs"]

MOST_MODEL_BYTES = 2_000_000


@suggests_keywords
def from_bugs(
    path_or_text: str | os.PathLike[str], data: Any = None, *, random_seed: RandomSeed = None
) -> Model:
    """The model that a BUGS or JAGS file describes.

    data: a dict, a DataFrame, a file, or a list of these. NA, NaN and None are missing values.
        A file is CSV, xlsx or JSON by its suffix, and otherwise an R dump or WinBUGS data.
    random_seed: for the random statements of a `data` block.
    """
    # Lark is slow to import.
    from mixwell.bugs.program import model_of
    from mixwell.bugs.source import Source
    from mixwell.datafiles import entries_of
    from mixwell.datafiles.for_bugs import data_for

    if not isinstance(path_or_text, str | os.PathLike):
        raise TypeError(f"from_bugs takes a file's name or a model's text, got {path_or_text!r}")
    if (
        isinstance(path_or_text, str)
        and re.search("[{\n]", path_or_text)
        and not os.path.isfile(path_or_text)
    ):
        if len(path_or_text) > MOST_MODEL_BYTES:
            raise ModelError(
                f"the model is longer than the limit of {MOST_MODEL_BYTES:,} characters"
            )
        source = Source("the model", path_or_text.removeprefix("\ufeff"))
    else:
        source = Source.read(path_or_text, MOST_MODEL_BYTES)
    values = data_for(source, entries_of(data))
    return model_of(source, values, np.random.default_rng(seed_sequence(random_seed)))


class Dic(NamedTuple):
    mean_deviance: float
    # The effective number of parameters.
    penalty: float
    dic: float

    @classmethod
    def of(cls, deviance: np.ndarray) -> "Dic":
        mean, penalty = float(deviance.mean()), float(deviance.var(ddof=1)) / 2
        return cls(mean, penalty, mean + penalty)

    def __str__(self) -> str:
        return "Mean deviance {:.2f}, penalty (half its variance) {:.2f}, DIC {:.2f}".format(*self)


@suggests_keywords
def dic(trace: Any, *, model: Model | None = None) -> Dic:
    """The deviance information criterion of a BUGS model.

    The penalty is half the deviance's variance (Gelman et al. 2004), as R2jags has it.
    `model` is needed unless `trace` has recorded `deviance`.
    """
    # These import xarray, which a script does without.
    from mixwell.api.predictive import compute_deterministics
    from mixwell.results.trace import draws_group

    if "deviance" not in (draws := draws_group(trace)):
        if model is None:
            raise ModelError("the trace has no deviance: pass the BUGS model as `model=`")
        draws = compute_deterministics(trace, var_names="deviance", model=model, progressbar=False)
    return Dic.of(np.asarray(draws["deviance"]))
