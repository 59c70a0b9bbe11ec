"""XLA's compiler options, and JAX's extension point for random numbers."""

from collections.abc import Callable
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl
from jax.typing import ArrayLike

_CPU_OPTIONS: dict[str, str | bool | int] = {
    # XLA's own threads cost a third of the time on small data, and would make the rounding, and so
    # the draws, depend on the number of cores.
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
    "xla_cpu_experimental_ynn_fusion_type": "",
    # The older emitters, where they still exist, compile in half the time.
    "xla_cpu_use_fusion_emitters": False,
}
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def default_device() -> jax.Device:
    """Where JAX would put a new array, in this thread."""
    [device] = jax.device_put(0).devices()
    return device


def jit_on(device: jax.Device, function: Callable) -> Callable:
    """`jax.jit`, with the options that suit this device."""
    return jax.jit(function, compiler_options=_cpu_options() if device.platform == "cpu" else None)


@cache
def _cpu_options() -> dict[str, str | bool | int]:
    """XLA's options come and go between releases, and it refuses one that it does not know."""
    probe = jax.jit(lambda x: x).lower(np.int32(0))

    def is_known(name: str) -> bool:
        try:
            probe.compile({name: _CPU_OPTIONS[name]})
        except jax.errors.JaxRuntimeError:
            return False
        return True

    return {name: value for name, value in _CPU_OPTIONS.items() if is_known(name)}


def splitmix_key(seed: ArrayLike) -> jax.Array:
    """A key of the SplitMix64 generator (Steele, Lea and Flood 2014).

    On a CPU, JAX's default generator makes a loop of each use. NUTS has nine, which were over a
    third of all that there was to compile.
    """
    return jax.random.key(seed, impl=_SPLITMIX)


def _output(key: jax.Array, index: ArrayLike) -> jax.Array:
    high, low = key.astype("uint64")
    z = (high << 32 | low) + _GOLDEN_GAMMA * (jnp.asarray(index, "uint64") + 1)
    z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> 31


def _outputs(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return _output(key, jax.lax.iota("uint64", np.prod(shape, dtype=int)).reshape(shape))


def _as_key(state: jax.Array) -> jax.Array:
    return (state.astype("uint64")[..., None] >> np.array([32, 0], "uint64")).astype("uint32")


_SPLITMIX = define_prng_impl(
    key_shape=(2,),
    seed=_as_key,
    split=lambda key, shape: _as_key(_outputs(key, shape)),
    random_bits=lambda key, width, shape: _outputs(key, shape).astype(f"uint{width}"),
    fold_in=lambda key, index: _as_key(_output(key, index)),
    name="splitmix64",
)
