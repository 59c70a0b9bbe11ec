"""The time of one gradient, against hand-written peers that take turns in one run.

taskset -c 0 python benchmarks/gradients.py [Normal] [Multinomial] [Laplace] [growth]
"""

import sys
import time

import numpy as np
import peers

from pymc_discpost.fitting.density import Density

CASES = {
    "Normal": (peers.normal_data, (10_000, 50, 10), ("broadcast", "product", "NumPyro")),
    "Multinomial": (peers.multinomial_data, (2_000, 500, 4), ("broadcast", "product", "NumPyro")),
    # It has no kernel, so it measures the general path.
    "Laplace": (peers.normal_data, (10_000, 50, 10), ("broadcast",)),
}
ROUNDS, FEWEST_CALLS, LEAST_SECONDS = 15, 5, 0.05


def pymc_gradient(model):
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    size = sum(value.size for value in model.initial_point().values())
    position = np.random.default_rng(0).normal(0, 0.1, size)
    return lambda: function(position)[1]


def jax_gradient(model):
    """As `dp.sample` compiles it for all but the longest runs."""
    density = Density(model, backend="jax")
    position = np.random.default_rng(0).normal(0, 0.1, density.start.size)
    return lambda: density(position)[1]


def numpyro_gradient(case, x, y):
    import jax
    from numpyro.infer.util import initialize_model

    model = peers.numpyro_model(case, y.max() + 1)
    start, potential, *_ = initialize_model(jax.random.key(0), model, model_args=(x, y))
    function = jax.jit(jax.value_and_grad(potential))
    return lambda: jax.block_until_ready(function(start.z))


def median_milliseconds(functions):
    times = {name: [] for name in functions}
    rng = np.random.default_rng(0)
    for _ in range(ROUNDS):
        # A peer can slow whichever comes next, as JAX does while it frees its buffers.
        for name in rng.permutation(list(functions)).tolist():
            function = functions[name]
            time.sleep(0.05)
            function()  # Compiles at first, and later refills the processor's caches.
            start, calls = time.perf_counter(), 0
            while calls < FEWEST_CALLS or time.perf_counter() - start < LEAST_SECONDS:
                function()
                calls += 1
            times[name].append((time.perf_counter() - start) / calls)
    return {name: 1e3 * np.median(seconds) for name, seconds in times.items()}


def against_peers(case):
    make_data, size, others = CASES[case]
    x, y = make_data(*size)
    functions = {
        form: numpyro_gradient(case, x, y)
        if form == "NumPyro"
        else pymc_gradient(peers.pymc_model(case, form, x, y))
        for form in ("rewrite", *others)
    }
    np.testing.assert_allclose(functions["rewrite"](), functions["broadcast"](), 1e-6, 1e-6)
    times = median_milliseconds(functions)
    print(f"{case}, (rows, columns, classes) = {size}")
    for name, taken in times.items():
        print(f"  {name:24}{taken:8.2f} ms {taken / times['rewrite']:7.2f} ×", flush=True)


def bare_products(x, y):
    """The least that a Normal gradient must do."""
    statistics, coefficients = np.hstack([x, x**2]), np.ones((y.max() + 1, 2 * x.shape[1]))
    return lambda: (statistics @ coefficients.T).T @ statistics


def growth():
    rows, *rest = CASES["Normal"][1]
    makers = {
        "dp.sample": lambda *data: jax_gradient(peers.pymc_model("Normal", "rewrite", *data)),
        "pm.sample": lambda *data: pymc_gradient(peers.pymc_model("Normal", "rewrite", *data)),
        "NumPy's two products": bare_products,
    }
    print("Normal, and on ten times the rows")
    for name, make in makers.items():
        functions = {f"{n}": make(*peers.normal_data(n, *rest)) for n in (rows, 10 * rows)}
        small, large = median_milliseconds(functions).values()
        print(f"  {name:24}{small:8.2f} ms {large:8.2f} ms {large / small:5.1f} ×", flush=True)


if __name__ == "__main__":
    for job in sys.argv[1:] or [*CASES, "growth"]:
        growth() if job == "growth" else against_peers(job)
