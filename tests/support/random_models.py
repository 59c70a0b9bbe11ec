"""Seeded random models, and data drawn from them by PyMC.

Each has a variable "z" of a random distribution, in a random role. The target is the class "c",
or else "z". A feature "x" reads the target, and a feature "y" reads "z" unless that is a feature.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import rewrite_graph
from pytensor.tensor.rewriting.basic import topo_constant_folding
from support.checks import PYTHON
from support.distributions import SCALAR, VECTOR, WRAPPERS, wrapped

import pymc_discpost as dp
from pymc_discpost.rewriting.record import rewrite_of

ROLES = ("feature", "parent", "latent", "target")
LAYOUTS = ("wide", "columns", "grouped", "long", "nested")
# These reach their children affinely, so that a closed form applies.
GAUSSIAN = ("Normal", "NormalMixture", "MvNormal", "GaussianRandomWalk", "AR")
SITES = 3
TRAINING_ROWS = 14


@dataclass(frozen=True)
class Recipe:
    """The choices that make one model. `axes` says how its variables get their shapes."""

    family: str
    role: str
    wrapper: str | None = None
    sides: tuple[str, ...] = ("lower", "upper")
    scale: float = 1.0
    layout: str = "wide"
    axes: str = "implied"
    child: str = "Normal"
    noise: float = 0.7
    classes: int = 2
    containers: bool = True
    rewritten: bool = True
    seed: int = 0
    own_bounds: bool = False

    @property
    def distribution(self):
        return (SCALAR | VECTOR)[self.family]

    @property
    def is_vector(self):
        return self.family in VECTOR

    @property
    def target(self):
        return "z" if self.role == "target" else "c"

    @property
    def features(self):
        return {"feature": ["x", "z"], "parent": ["x", "y", "z"]}.get(self.role, ["x", "y"])

    @property
    def is_long(self):
        return self.layout in ("long", "nested")

    @property
    def has_bounds_by_class(self):
        """Not where a seen value would be an atom in one class, and have a density in another."""
        has_atoms = self.wrapper == "Censored" and self.distribution.domain != "whole"
        is_allowed = self.role == "latent" or (self.role != "target" and not has_atoms)
        return is_allowed and self.seed % 2 == 1

    def index_of(self, name):
        """The row of each entry of a variable, as a function of the data."""
        if not self.is_long or name != ("z" if self.role == "feature" else "y"):
            return lambda data: np.arange(len(data["w"]))
        return lambda data: data["who"][data["visit"]] if self.layout == "nested" else data["who"]


def random_recipe(seed):
    """The recipe of this seed, among those that PyMC itself can draw from and give a density."""
    rng = np.random.default_rng(seed)

    def choice(options):
        return options[rng.integers(len(options))]

    while True:
        name = choice([*SCALAR, *VECTOR])
        family = (SCALAR | VECTOR)[name]
        scales = (1, 10, 300, 10_000) if family.domain == "whole" else (0.01, 1.0, 100.0, 10_000.0)
        is_scalar = name in SCALAR
        recipe = Recipe(
            family=name,
            role=choice(ROLES if is_scalar else ROLES[:3]),
            wrapper=choice([None, None, *WRAPPERS] if is_scalar else [None, None, "Mixture"]),
            sides=choice([("lower",), ("upper",), ("lower", "upper")]),
            scale=choice(scales) if family.scales else 1,
            layout=choice(LAYOUTS),
            axes=choice(["implied", "shape", "dims"]),
            child=choice(["Normal", "Normal", "StudentT", "Poisson", "Bernoulli"]),
            noise=choice([0.15, 0.7]),
            classes=choice([2, 3]),
            containers=choice([True, False]),
            rewritten=rng.random() < 0.8,
            seed=seed,
            own_bounds=rng.random() < 0.4,
        )
        # Integrals within integrals take ten times as long as the rest, so they are drawn less.
        if (recipe.layout != "nested" or rng.random() < 1 / 3) and _pymc_has(recipe):
            return recipe


def _pymc_has(recipe):
    is_continuous = recipe.distribution.domain != "whole"
    if recipe.wrapper == "inflated" and is_continuous and recipe.role != "latent":
        return False  # PyMC's logp would add the other part's density to the mass at zero.
    if (recipe.family, recipe.wrapper, recipe.sides) == ("LogitNormal", "Truncated", ("upper",)):
        return False  # PyMC's CDF is NaN at the open end, so it cannot draw from this.
    try:
        kind, arguments = _distribution(recipe, pt.zeros(2))
        rv = kind.dist(**arguments)
        pm.logp(rv, rv.type())
    except (NotImplementedError, TypeError, ValueError, AttributeError):
        return False
    return True


def _distribution(recipe, eta, is_wide=None):
    return wrapped(recipe.distribution, recipe.wrapper, recipe.sides, eta, recipe.scale, is_wide)


def container(name, values):
    """A pm.Data with gaps, which PyMC takes only once the container exists."""
    data = pm.Data(name, np.nan_to_num(values))
    data.set_value(values.astype(data.dtype))
    return data


def build(recipe, data, point=None):
    """The model of these data. With a `point`, its parameters are those numbers."""
    n = len(data["w"])
    coords = {"row": range(n), "column": range(3 if recipe.is_vector else 2)}
    coords |= {"entry": range(len(recipe.index_of("z" if recipe.role == "feature" else "y")(data)))}

    def parameter(name, shape=()):
        return pm.Normal(name, 0, 0.5, shape=shape) if point is None else pt.constant(point[name])

    def variable(name, kind, arguments, dims):
        shape = tuple(len(coords[dim]) for dim in dims)
        observed = data.get(name)
        if observed is not None and recipe.containers:
            observed = container(f"{name}_data", observed)
        axes = {"dims": dims} if recipe.axes == "dims" else {"shape": shape}
        # This distribution has no parameter from which to take its shape.
        is_implied = recipe.axes == "implied" and recipe.family != "Interpolated"
        return kind(name, **arguments, **({} if is_implied else axes), observed=observed)

    def at_entries(values):
        """From the rows to the visits, or to the replicates of visits with an effect each."""
        values = values[pm.Data("who", data["who"])]
        if recipe.layout == "long":
            return values
        return (values + 0.3 * pm.Normal("day", shape=len(data["who"])))[
            pm.Data("visit", data["visit"])
        ]

    with warnings.catch_warnings(action="ignore"), pm.Model(coords=coords) as model:
        w = pm.Data("w", data["w"])
        eta = parameter("b") * w
        if recipe.layout == "grouped":
            eta += parameter("effect", SITES)[pm.Data("site", data["site"])]
        if recipe.role != "target":
            logits = pt.shape_padright(eta) * np.linspace(-1, 1, recipe.classes)
            c = variable("c", pm.Categorical, {"logit_p": logits}, ("row",))
            signal = parameter("mu", recipe.classes)[c]
            eta += signal

        dims = ("row",)
        if recipe.role == "feature" and recipe.is_long:
            eta = at_entries(eta)
            dims = ("entry",)
        has_columns = recipe.layout == "columns" and not recipe.is_vector
        if has_columns and recipe.role != "target":
            eta = pt.shape_padright(eta) * np.array([1.0, -0.6])
        if recipe.is_vector or eta.ndim == 2:
            dims += ("column",)
        is_wide = None
        if recipe.own_bounds:
            is_wide = ((c if recipe.has_bounds_by_class else w) > 0).astype("int64")
            for index in ["who", "visit"] if dims[0] == "entry" else []:
                is_wide = is_wide[model[index]] if index in model.named_vars else is_wide
            is_wide = pt.shape_padright(is_wide, eta.ndim - 1)
        z = variable("z", *_distribution(recipe, pt.tanh(eta), is_wide), dims)

        level = z / recipe.scale
        level = level if recipe.family in GAUSSIAN else pt.arcsinh(level)
        level = level[:, 0] - 0.5 * level[:, 2] if recipe.is_vector else level
        signal = level if recipe.role == "target" else signal
        variable("x", pm.Normal, {"mu": signal, "sigma": 2.0}, ("row",))
        if recipe.role != "feature":
            level = at_entries(level) if recipe.is_long else level
            dims = ("entry" if recipe.is_long else "row", "column")[: level.ndim]
            variable("y", *_child(recipe, level), dims)
    return model


def _child(recipe, level):
    if recipe.child == "Poisson":
        return pm.Poisson, {"mu": pt.softplus(level) / recipe.noise**2}
    if recipe.child == "Bernoulli":
        return pm.Bernoulli, {"logit_p": (level - 0.5) / recipe.noise**0.5}
    arguments = {"mu": level, "sigma": recipe.noise}
    return (
        (pm.Normal, arguments) if recipe.child == "Normal" else (pm.StudentT, arguments | {"nu": 4})
    )


def take_rows(recipe, data, rows, rng=None):
    """The data of these rows, which may repeat. With `rng`, their visits come in a new order."""
    measured = "z" if recipe.role == "feature" else "y"
    of_visits = ("who", "visit", measured) if recipe.is_long else ()
    result = {name: values[rows] for name, values in data.items() if name not in of_visits}
    if not recipe.is_long:
        return result
    order = rng.permutation if rng else np.arange
    result["who"], picks = _children(data["who"], rows, order)
    if recipe.layout == "nested":
        result["visit"], picks = _children(data["visit"], picks, order)
    return result | {measured: data[measured][picks]}


def _children(index, parents, order):
    owners, picks = np.nonzero(np.asarray(parents)[:, None] == index)
    moved = order(len(picks))
    return owners[moved], picks[moved]


class Case:
    """A random model with a point, simulated rows, and a rewrite on the first few of them.

    `truth` has every variable of the rows, and `data` what a query may see: covariates, and
    features with gaps.
    """

    def __init__(self, recipe, rows=600):
        self.recipe = recipe
        self.rng = np.random.default_rng([recipe.seed, 1])
        self.target = recipe.target
        self.point = {"b": self.rng.normal(0, 0.4)}
        if recipe.role != "target":
            self.point["mu"] = self.rng.permutation(np.linspace(-0.9, 0.9, recipe.classes))
        if recipe.layout == "grouped":
            self.point["effect"] = self.rng.normal(0, 0.5, SITES)
        covariates = self._covariates(rows)
        model = build(recipe, covariates, self.point)
        names = [rv.name for rv in model.free_RVs if rv.name != "day"]
        drawn = pm.draw([model[name] for name in names], random_seed=self.rng, mode=PYTHON)
        self.truth = covariates | dict(zip(names, drawn, strict=True))
        self.data = covariates | {name: self._with_gaps(name) for name in recipe.features}
        self.labelled = self.data | {self.target: self.truth[self.target]}

    def _covariates(self, rows):
        rng = self.rng
        data = {"w": rng.normal(size=rows)}
        if self.recipe.layout == "grouped":
            data["site"] = rng.integers(SITES, size=rows)
        if self.recipe.is_long:
            # The first row has a visit more than any other, and some have none.
            visits = np.append(3, rng.integers(0, 3, rows - 1))
            data["who"] = rng.permutation(np.repeat(np.arange(rows), visits))
        if self.recipe.layout == "nested":
            count = len(data["who"])
            data["visit"] = rng.permutation(np.repeat(np.arange(count), rng.integers(1, 3, count)))
        return data

    def _with_gaps(self, name):
        values = self.truth[name]
        is_parent = name == "z" and self.recipe.role == "parent"
        is_whole = is_parent and self.recipe.is_vector and self.recipe.seed % 2 == 0
        rate = 0.5 if is_parent else 0.2
        gaps = self.rng.random((len(values), 1) if is_whole else values.shape) < rate
        return np.where(gaps, np.nan, values)

    def rows(self, rows, data=None, rng=None):
        return take_rows(self.recipe, self.data if data is None else data, rows, rng)

    def build(self, data):
        return build(self.recipe, data)

    def rewrite(self, data):
        if self.recipe.seed % 3 == 2:
            return dp.discriminative(self.build(data), self.target, generative_weight=0.5)
        return dp.generative(self.build(data), self.target)

    def prior(self, data):
        """PyMC's logp of the target in these rows."""
        covariates = {name: data[name] for name in data if name not in ("c", "x", "y", "z")}
        rv = build(self.recipe, covariates, self.point)[self.target]
        # The logp of an Interpolated needs its points as plain constants.
        rv = rewrite_graph(rv, include=(), custom_rewrite=topo_constant_folding)
        return pm.logp(rv, data[self.target]).eval(mode=PYTHON)

    @cached_property
    def training(self):
        return self.rows(np.arange(TRAINING_ROWS), self.labelled, self.rng)

    @cached_property
    def model(self):
        """A rewrite on the training rows, or else the plain model, which each query reads anew."""
        return (self.rewrite if self.recipe.rewritten else self.build)(self.training)

    def ask(self, query, *arguments, **options):
        return query(self.model, *arguments, target=self.target, **options)

    @cached_property
    def has_classes(self):
        if self.recipe.role != "target":
            return True
        is_whole = self.recipe.distribution.domain == "whole"
        return is_whole and bool(rewrite_of(self.model, "z").analysis.target.classes)
