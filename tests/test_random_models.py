"""A share of the random models, under the oracles that know no model."""

import warnings

import pytest
from support import oracles
from support.checks import mostly_slow
from support.random_models import Case, Recipe, random_recipe


@pytest.mark.parametrize("seed", mostly_slow(range(15), every=9))
def test_a_random_model_is_right(seed):
    verdict, _, reason = oracles.judge(random_recipe(seed))
    assert verdict in ("right", "warned"), reason


RARE = {
    "a tail that overflows": (
        Recipe("Gumbel", "parent", "Truncated", ("upper",), 0.01, axes="shape", child="StudentT"),
        oracles.weights,
    ),
    "latent mixture": (Recipe("MvNormal", "latent", "Mixture", child="Poisson"), oracles.mass),
    "gappy mixture": (Recipe("MvNormal", "parent", "Mixture", child="Poisson"), oracles.mass),
    "latent counts": (Recipe("Multinomial", "latent"), oracles.draws),
    "nested gaps": (
        Recipe("Bernoulli", "target", layout="nested", child="Bernoulli"),
        oracles.draws,
    ),
    "gappy Dirichlets": (Recipe("Dirichlet", "parent", "Mixture"), oracles.draws),
    "a filled array": (Recipe("Laplace", "latent", "inflated", axes="shape"), oracles.mass),
    "a column that nothing reads": (Recipe("Interpolated", "target"), oracles.rows),
    "a CDF that rounds past 1": (
        Recipe("HurdlePoisson", "parent", "Censored", ("upper",), 300),
        oracles.simulation,
    ),
    "no transform": (Recipe("LogitNormal", "target", "Censored", ("upper",)), oracles.weights),
}


@pytest.mark.slow
@pytest.mark.python_linker
@pytest.mark.parametrize(("recipe", "oracle"), RARE.values(), ids=RARE)
def test_rare_kinds_of_model(recipe, oracle):
    with warnings.catch_warnings(action="ignore"):
        oracle(Case(recipe))


@pytest.mark.filterwarnings("ignore::pymc_discpost.DataWarning")
@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_every_oracle_on_a_grouped_model_with_a_latent():
    case = Case(Recipe("Bernoulli", "latent", layout="grouped"))
    for oracle in dict.fromkeys(oracles.applicable(case)):
        oracle(case)
