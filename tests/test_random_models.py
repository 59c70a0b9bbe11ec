"""A share of the random models, under the oracles that know no model."""

import warnings

import pytest
from support import oracles
from support.checks import mostly_slow
from support.random_models import Case, Recipe, random_recipe


# Seed 9 asks for the value of information under a three-dimensional integral, which takes too long.
@pytest.mark.parametrize("seed", mostly_slow([*range(2, 9), *range(10, 20)], every=9))
def test_a_random_model_is_right(seed):
    verdict, _, reason = oracles.judge(random_recipe(seed))
    assert verdict in ("right", "warned"), reason


@pytest.mark.slow
@pytest.mark.python_linker
@pytest.mark.parametrize(
    ("recipe", "oracle"),
    [
        (Recipe("MvNormal", "latent", "Mixture", child="Poisson"), oracles.mass),
        (Recipe("MvNormal", "parent", "Mixture", child="Poisson"), oracles.mass),
        (Recipe("Multinomial", "latent"), oracles.draws),
        (Recipe("Bernoulli", "target", layout="nested", child="Bernoulli"), oracles.draws),
    ],
    ids=["latent mixture", "gappy mixture", "latent counts", "nested gaps"],
)
def test_rare_kinds_of_model(recipe, oracle):
    with warnings.catch_warnings(action="ignore"):
        oracle(Case(recipe))


@pytest.mark.filterwarnings("ignore::pymc_discpost.DataWarning")
@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_every_oracle_on_a_grouped_model_with_a_latent():
    case = Case(Recipe("Bernoulli", "latent", layout="grouped"))
    for oracle in dict.fromkeys(oracles.applicable(case)):
        oracle(case)
