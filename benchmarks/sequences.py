"""Hidden Markov chains: the time of a gradient, how it grows, and log loss on real speech.

    python benchmarks/sequences.py gradient | growth | long
    python benchmarks/sequences.py speech FILE [FIT ...]

FILE holds the Japanese Vowels, with the columns part, sequence, step, label and x0 to x11. The
peers need `hmmlearn`.
"""

import resource
import sys
import time
import warnings

import numpy as np
import pandas as pd
import pymc as pm
from gradients import jax_gradient, median_milliseconds
from scipy.special import softmax
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pymc_discpost as dp
from pymc_discpost.tables.sequences import read_sequences

USUAL = {"rows": 90, "steps": 30, "classes": 3, "states": 3}
SAMPLING = {"draws": 150, "tune": 150, "chains": 2, "max_treedepth": 6, "quiet": True}
WEIGHTS = {"standard": 1.0, "blend": 0.05, "discriminative": 0.0}


def simulated(rows, steps, classes, states, features=12):
    x = np.random.default_rng(0).normal(size=(rows, steps, features))
    y = np.arange(rows) % classes
    return x, y, dp.discriminative(dp.families.hidden_markov(x, y, states=states), "c")


def by_hand(x, y, classes, states):
    """The forward recursion in JAX, with no prior."""
    import jax
    import jax.numpy as jnp
    from jax.scipy.special import logsumexp

    jax.config.update("jax_enable_x64", True)

    def log_likelihood(parameters, x):
        first, moves, means, log_scale = parameters
        residuals = (x.swapaxes(0, 1)[:, :, None, None] - means) * jnp.exp(-log_scale)
        emissions = -(residuals**2 / 2 + log_scale).sum(axis=-1)
        log_moves = jax.nn.log_softmax(moves)

        def step(before, emission):
            return logsumexp(before[..., None] + log_moves, axis=-2) + emission, None

        last, _ = jax.lax.scan(step, jax.nn.log_softmax(first) + emissions[0], emissions[1:])
        return jax.nn.log_softmax(logsumexp(last, axis=-1))[np.arange(len(y)), y].sum()

    shapes = [(states,), (states, states), (states, x.shape[-1])]
    parameters = [*(jnp.ones((classes, *shape)) for shape in shapes), jnp.zeros(x.shape[-1])]
    gradient, x = jax.jit(jax.value_and_grad(log_likelihood)), jnp.asarray(x)
    return lambda: jax.block_until_ready(gradient(parameters, x))


def gradient():
    for features in (12, 1):
        x, y, model = simulated(90, 30, 9, 3, features)
        times = median_milliseconds({"ours": jax_gradient(model), "hand": by_hand(x, y, 9, 3)})
        print(f"{features} features: {times}, {times['ours'] / times['hand']:.2f} ×", flush=True)


def growth():
    functions = {}
    for name in ["usual", *USUAL]:
        start = time.process_time()
        sizes = {key: n * 10 if key == name else n for key, n in USUAL.items()}
        functions[name] = jax_gradient(simulated(**sizes)[-1])
        print(f"{name}: ready in {time.process_time() - start:.0f} s, {peak()}", flush=True)
    times = median_milliseconds(functions)
    print({name: f"{ms:.1f} ms, {ms / times['usual']:.1f} ×" for name, ms in times.items()})


def peak():
    return f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"


def long():
    """States that all emit alike must give the density of independent steps."""
    for steps in (10_000, 100_000):
        x = np.random.default_rng(0).normal(size=(2, steps, 1))
        start = time.process_time()
        model = dp.generative(dp.families.hidden_markov(x, [0, 1]), "c")
        point = {rv.name: pm.draw(rv, random_seed=0, mode="FAST_COMPILE") for rv in model.free_RVs}
        point |= {name: 0 * point[name] for name in ("state_mean", "state_effect")}
        point |= {"class_effect": np.array([[0.003], [-0.003]]), "sigma": np.ones(1)}
        found = dp.predict_proba(model, point).values
        standard = (x - x.mean()) / x.std()
        logs = -((standard - point["class_effect"].T) ** 2).sum(axis=1) / 2 + np.log(point["pi"])
        error = abs(found - softmax(logs, axis=1)).max()
        print(f"{steps} steps: error {error:.0e}, {time.process_time() - start:.0f} s, {peak()}")


def vowels(path, *, gappy, split=0):
    """Ten training sequences of each speaker, and all those of the test."""
    lines = pd.read_csv(path)
    columns = lines.filter(regex=r"^x\d").columns
    if gappy:
        lines.loc[np.random.default_rng(split).random(len(lines)) < 1 / 3, columns] = np.nan
    parts = []
    for part in ("train", "test"):
        groups = lines[lines["part"] == part].groupby("sequence")
        x = read_sequences([group[columns] for _, group in groups]).to_numpy()
        parts.append((x, groups["label"].first().to_numpy()))
    (x, y), test = parts
    kept = pd.Series(y).groupby(y).cumcount().to_numpy() // 10 == split
    return x[kept], y[kept], *test


def ours(x, y, new, weight):
    model = dp.discriminative(dp.families.hidden_markov(x, y), "c", generative_weight=weight)
    return dp.predict_proba(
        model, dp.sample(model=model, random_seed=0, **SAMPLING), {"x": new}
    ).values


def by_hmmlearn(x, y, new):
    """It takes no gaps, so a missing step is left out."""
    from hmmlearn.hmm import GaussianHMM

    def seen(rows):
        return [row[~np.isnan(row[:, 0])] for row in rows]

    scores = []
    for label in np.unique(y):
        rows = seen(x[y == label])
        chain = GaussianHMM(3, n_iter=100, random_state=0, transmat_prior=1.1, startprob_prior=1.1)
        chain.fit(np.concatenate(rows), list(map(len, rows)))
        scores.append([chain.score(row) for row in seen(new)])
    return softmax(np.transpose(scores), axis=1)


def by_summaries(x, y, new):
    """Each feature's mean, standard deviation, and first and last value."""

    def summaries(rows):
        frames = [pd.DataFrame(row).dropna() for row in rows]
        return np.array([np.r_[f.mean(), f.std(), f.iloc[0], f.iloc[-1]] for f in frames])

    regression = LogisticRegressionCV(cv=5, scoring="neg_log_loss", max_iter=2000)
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), regression)
    return pipeline.fit(summaries(x), y).predict_proba(summaries(new))


FITS = {name: lambda *data, w=w: ours(*data, w) for name, w in WEIGHTS.items()}
FITS |= {"hmmlearn": by_hmmlearn, "summaries": by_summaries}


def speech(path, *names):
    for name in names or FITS:
        for gappy in (False, True):
            x, y, new, truth = vowels(path, gappy=gappy)
            start = time.process_time()
            probabilities = FITS[name](x, y, new)
            losses = -np.log(np.maximum(probabilities[np.arange(len(new)), truth - 1], 1e-300))
            error = pd.Series(losses).sem()
            print(
                f"{name}, gappy={gappy}: log loss {losses.mean():.3f} ± {error:.3f}, "
                f"accuracy {np.mean(probabilities.argmax(axis=1) + 1 == truth):.3f}, "
                f"{time.process_time() - start:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"gradient": gradient, "growth": growth, "long": long, "speech": speech}[sys.argv[1]](
        *sys.argv[2:]
    )
