"""BlackJAX's NUTS and its step-size adaptation, as one XLA program that makes a chunk of draws.

All that changes during tuning, or between folds, is an argument, so the program compiles once.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.adaptation.step_size import DualAveragingAdaptationState, dual_averaging_adaptation
from blackjax.mcmc import nuts
from blackjax.mcmc.hmc import HMCState

from pymc_discpost.compat.xla import jit_on, splitmix_key
from pymc_discpost.fitting.metric import Metric
from pymc_discpost.fitting.on_jax import JaxFunction, Traceable
from pymc_discpost.fitting.tracing import Array

# The most draws between two returns to Python.
CHUNK = 50
STATISTICS = {
    **dict.fromkeys(["lp", "energy", "energy_error", "acceptance_rate"], float),
    **dict.fromkeys(["step_size", "step_size_bar"], float),
    **dict.fromkeys(["n_steps", "tree_depth"], int),
    **dict.fromkeys(["diverging", "reached_max_treedepth", "undefined_gradient"], bool),
}


class State(NamedTuple):
    """Where a chain is, in the coordinates of its metric, and what it knows of the step size."""

    point: HMCState
    adaptation: DualAveragingAdaptationState


class Chunk(NamedTuple):
    """Some draws, in the coordinates of their metric."""

    positions: np.ndarray
    gradients: np.ndarray
    statistics: dict[str, np.ndarray]


class _Plan(NamedTuple):
    """Which of a chain's draws to make. With a `target_accept` of 0 the step size is not tuned."""

    seed: Array | int
    first: Array | int
    length: Array | int
    target_accept: Array | float


def state_at(
    metric: Metric, position: np.ndarray, value: float, gradient: np.ndarray, step_size: float
) -> State:
    """The state from which the tuning of the step size begins anew."""
    point = HMCState(metric.whiten(position), np.float64(value), metric.whiten_gradient(gradient))
    log_step = np.log(np.float64(step_size))
    adaptation = DualAveragingAdaptationState(
        log_step_size=log_step,
        log_step_size_avg=log_step,
        step=np.float64(1),
        avg_error=np.float64(0),
        mu=log_step + np.log(10),
    )
    return State(point, adaptation)


def step_size_of(state: State) -> float:
    """The step size at which tuning has arrived."""
    return float(np.exp(state.adaptation.log_step_size_avg))


class Kernel:
    """NUTS on a function. It can stand in for that function, which is then never compiled apart."""

    def __init__(self, function: JaxFunction, max_treedepth: int) -> None:
        self._function = function
        traceable = function.traceable
        if max_treedepth not in traceable.kernels:
            program = partial(_chunk, traceable, max_treedepth)
            traceable.kernels[max_treedepth] = jit_on(traceable.device, program)
        self._program = traceable.kernels[max_treedepth]
        self._identity = Metric.identity(traceable.size)

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient.

        From a state said to be infinitely probable, a step of length 0 evaluates the density there
        and then diverges, which ends the draw.
        """
        with np.errstate(divide="ignore"):
            state = state_at(self._identity, position, np.inf, np.zeros_like(position), 0.0)
        *_, end = self._run(state, self._identity, _Plan(0, 0, 1, 0.0))
        return float(end.logdensity), end.logdensity_grad

    def advance(
        self, state: State, metric: Metric, draws: range, *, seed: int, target_accept: float | None
    ) -> tuple[State, Chunk]:
        """Make up to `CHUNK` draws, tuning the step size if there is a target.

        A draw's random numbers depend on the seed and on its own number, and not on the chunk.
        """
        plan = _Plan(seed, draws.start, len(draws), float(target_accept or 0))
        state, rows, _ = self._run(state, metric, plan)
        size = metric.centre.size
        positions, gradients, columns = np.split(rows[: len(draws)], [size, 2 * size], axis=1)
        statistics = dict(zip(STATISTICS, columns.T, strict=True))
        return state, Chunk(positions, gradients, statistics)

    def _run(self, state: State, metric: Metric, plan: _Plan) -> tuple[State, np.ndarray, HMCState]:
        with jax.enable_x64(True):
            results = self._program(
                state, metric.centre, metric.factor, plan, self._function.arguments
            )
            state, rows, end = jax.tree.map(np.asarray, results)
        if np.isnan(end.logdensity):
            self._function(metric.restore(end.position))  # It raises what was asserted.
            raise AssertionError("An assertion in the model failed during sampling.")
        return state, rows, end


def _chunk(
    traceable: Traceable,
    max_treedepth: int,
    state: State,
    centre: Array,
    factor: Array,
    plan: _Plan,
    arguments: Sequence[Array],
) -> tuple[State, Array, HMCState]:
    """The next state, a row for each draw, and the point at which the last trajectory ended."""
    size = traceable.size
    log_density = _whitened(traceable, arguments, centre, factor)
    transition = nuts.build_kernel()
    _, adapt, _ = dual_averaging_adaptation(plan.target_accept)
    key = splitmix_key(plan.seed)
    is_tuning = plan.target_accept > 0

    def draw(carry: tuple) -> tuple:
        done, (before, adaptation), rows, _ = carry
        log_steps = jnp.array([adaptation.log_step_size, adaptation.log_step_size_avg])
        step_size, step_size_bar = jnp.exp(jnp.where(is_tuning, log_steps, log_steps[1]))
        after, info = transition(
            jax.random.fold_in(key, plan.first + done),
            before,
            log_density,
            step_size,
            np.ones(size),
            max_treedepth,
        )
        end = _lower_end(info)
        statistics = {
            "lp": after.logdensity,
            "energy": info.energy,
            "energy_error": info.energy + before.logdensity - info.momentum @ info.momentum / 2,
            "acceptance_rate": info.acceptance_rate,
            "step_size": step_size,
            "step_size_bar": step_size_bar,
            "n_steps": info.num_integration_steps,
            "tree_depth": info.num_trajectory_expansions,
            "diverging": info.is_divergent,
            "reached_max_treedepth": ~(info.is_turning | info.is_divergent),
            "undefined_gradient": jnp.isfinite(end.logdensity) & ~_has_gradient(end),
        }
        columns = jnp.array([statistics[name] for name in STATISTICS], "float64")
        row = jnp.concatenate([after.position, after.logdensity_grad, columns])
        rows = jax.lax.dynamic_update_index_in_dim(rows, row, done, 0)
        tuned = adapt(adaptation, info.acceptance_rate)
        adaptation = jax.lax.cond(is_tuning, lambda: tuned, lambda: adaptation)
        return done + 1, State(after, adaptation), rows, end

    def goes_on(carry: tuple) -> Array:
        done, *_, end = carry
        return (done < plan.length) & ~jnp.isnan(end.logdensity)

    rows = jnp.zeros((CHUNK, 2 * size + len(STATISTICS)))
    return jax.lax.while_loop(goes_on, draw, (0, state, rows, state.point))[1:]


def _whitened(
    traceable: Traceable, arguments: Sequence[Array], centre: Array, factor: Array
) -> Callable[[Array], Array]:
    """The log density of z, at centre + factor z, with the gradient that PyTensor derived.

    XLA cannot raise an error, so NaN stands for a failed assertion, and for nothing else.
    """
    times = jnp.dot if factor.ndim == 2 else jnp.multiply

    def value_and_gradient(z: Array) -> tuple[Array, Array]:
        position = centre + times(factor, z)
        value, gradient, holds = traceable(position, arguments)
        value = jnp.where(value < np.inf, value, -np.inf)
        if holds:
            has_failed = ~jnp.array(holds).all() & jnp.isfinite(position).all()
            value = jnp.where(has_failed, np.nan, value)
        return value, times(gradient, factor)

    log_density = jax.custom_vjp(lambda z: value_and_gradient(z)[0])
    log_density.defvjp(value_and_gradient, lambda gradient, weight: (weight * gradient,))
    return log_density


def _has_gradient(point: HMCState) -> Array:
    return ~jnp.isnan(point.logdensity_grad).any()


def _lower_end(info: nuts.NUTSInfo) -> HMCState:
    """If a trajectory has diverged, the point at which it did."""
    left, right = (
        HMCState(end.position, end.logdensity, end.logdensity_grad)
        for end in (info.trajectory_leftmost_state, info.trajectory_rightmost_state)
    )
    has_failed = jnp.isnan(left.logdensity) | ~_has_gradient(left)
    is_left = has_failed | (_has_gradient(right) & (left.logdensity < right.logdensity))
    return jax.lax.cond(is_left, lambda: left, lambda: right)
