"""The two operations of a summed-out hidden chain, in JAX. `analysis.hidden_chain` defines them."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp

# Stands for the logarithm of 0, whose differences would be NaN.
_IMPOSSIBLE = -1e30


def _filtered(unary: Any, pair: Any, joined: Any) -> tuple[Any, Any]:
    """Each step's log weights given the past and itself, and each link's table of moves."""
    (states, steps), own = unary.shape, jnp.maximum(unary.T, _IMPOSSIBLE)
    # Where a new chain starts, all moves weigh 1.
    moves = jnp.where(joined != 0, jnp.maximum(pair, _IMPOSSIBLE), 0.0)
    moves = moves.T.reshape(steps - 1, states, states)

    def forwards(before: Any, step: Any) -> tuple[Any, Any]:
        now = logsumexp(before[:, None] + step[0], 0) + step[1]
        return now, now

    return jnp.vstack([own[:1], jax.lax.scan(forwards, own[0], (moves, own[1:]))[1]]), moves


def marginals(unary: Any, pair: Any, _unary: Any, _pair: Any, joined: Any) -> Any:
    def log_total(unary: Any, pair: Any) -> Any:
        return logsumexp(_filtered(unary, pair, joined)[0][-1])

    total, chances = jax.value_and_grad(log_total, (0, 1))(unary, pair)
    total = jnp.where(total > _IMPOSSIBLE / 2, total, -jnp.inf)
    return jnp.concatenate([total[None], *map(jnp.ravel, chances)])[None]


def draw(unary: Any, pair: Any, _unary: Any, _pair: Any, joined: Any, uniforms: Any) -> Any:
    logs, moves = _filtered(unary, pair, joined)

    def backwards(following: Any, step: Any) -> tuple[Any, Any]:
        own, onward, uniform = step
        state = (jax.nn.softmax(own + onward[:, following]).cumsum()[:-1] < uniform).sum()
        return state, state

    steps = logs, jnp.concatenate([moves, jnp.zeros_like(moves[:1])]), uniforms[0]
    return jax.lax.scan(backwards, jnp.zeros((), int), steps, reverse=True)[1][None]
