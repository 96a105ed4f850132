"""`Model.to_jax`."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import mixwell.math as mw
from mixwell.backends.xla import Lowered, jax, jnp, with_gradient
from mixwell.errors import ModelError, suggestion
from mixwell.graph import gradient
from mixwell.model.joint import Joint


def to_jax(joint: Joint) -> Callable[[Mapping[str, Any]], Any]:
    """The joint log density, in the variables' own units, as a function of a dictionary of them."""
    # The caller's own `jit` and `grad` would round the point before it arrived here.
    jax.config.update("jax_enable_x64", True)
    nodes, logp, total = (
        {u.name: u.node for u in joint.unknowns},
        joint.log_density(),
        joint.total(),
    )
    logp = mw.where(mw.isnan(logp), -math.inf, logp)
    lowered = Lowered([logp, *gradient(total, [*nodes.values()])], [*nodes.values()])
    data, compiled = lowered.data(), jax.jit(lowered)
    value = with_gradient(lambda *arrays: compiled(data, *arrays))

    def log_density(point: Mapping[str, Any]) -> Any:
        if not isinstance(point, Mapping):
            raise TypeError(f"the point is a dictionary with the keys {[*nodes]}, got {point!r}")
        for name in point.keys() - nodes.keys() - joint.outputs.keys():
            raise ModelError(f"the model has no unknown {name!r}. {suggestion(str(name), nodes)}")
        for name, node in nodes.items():
            if name not in point:
                raise ModelError(f"the point has no value for {name!r}")
            if (shape := jnp.asarray(point[name]).shape) != node.shape:
                raise ModelError(f"{name!r} is shaped {node.shape}, but its value {shape}")
        return value(*[jnp.asarray(point[name], float) for name in nodes])

    return log_density
