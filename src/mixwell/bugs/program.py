"""From the text of a BUGS program and its data to a `Model`."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from mixwell.bugs.builder import Builder
from mixwell.bugs.forwards import DataBlock
from mixwell.bugs.model import BugsModel
from mixwell.bugs.random_nodes import ModelBlock
from mixwell.bugs.rolling import rolled_up
from mixwell.bugs.source import BugsError, Source
from mixwell.bugs.syntax import Program, parse
from mixwell.errors import ModelError

Data = Mapping[str, Any]


def _built(program: Program, data: Data, rng: np.random.Generator) -> Builder:
    if program.data:
        arrays = DataBlock(program.data, program.declarations, data, rng=rng).whole_arrays()
        data = {**data, **{name: node.eval() for name, node in arrays.items()}}
    statements, tables = rolled_up(program.model)
    if tables:
        # An error is raised again below, by the very statement that has it.
        with suppress(BugsError):
            return Builder(ModelBlock(statements, program.declarations, {**data, **tables}))
    return Builder(ModelBlock(program.model, program.declarations, data))


def _in_either_dialect(
    source: Source, program: Program, data: Data, rng: np.random.Generator
) -> Builder:
    """Ranges are read as JAGS does, unless that makes the model invalid."""
    try:
        builder = _built(program, data, rng)
    except BugsError:
        if not program.beside_ranges:
            raise
    else:
        for call in program.beside_ranges:
            if call.parts[0].calls(":") and call.parts[-1].calls("-"):
                advice = "as in JAGS, a:b-c means (a:b)-c. For WinBUGS's reading, write a:(b-c)"
                warnings.warn(str(call.place.error(advice)), stacklevel=5)
        return builder
    return _built(parse(source, as_winbugs=True), data, rng)


def model_of(source: Source, data: Data, rng: np.random.Generator) -> BugsModel:
    program = parse(source)
    try:
        builder = _in_either_dialect(source, program, data, rng)
    except RecursionError:
        raise ModelError(f"{source.name}: its chain of logical statements is too long") from None
    block, model = builder.block, builder.model
    unused = [name for name in data if name not in block.arrays]
    observes = any(builder.likelihoods.values()) or block.constraints or program.data
    if unused and model.unknowns and not observes:
        warnings.warn(
            f"{source.name} observes nothing, so its posterior is its prior. "
            f"It doesn't use the data's {', '.join(unused[:5])}",
            stacklevel=4,
        )
    return model
