"""Random models under oracles that know no model. It prints each fault, and then the rates.

python benchmarks/random_models.py FIRST_SEED COUNT [--further ORACLES] [--jobs PROCESSES]
"""

import argparse
import gc
import multiprocessing
import signal
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import pymc as pm
import pytensor

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.checks import PYTHON
from support.oracles import OutOfTime, judge
from support.random_models import Recipe, random_recipe


def _give_up(*_):
    raise OutOfTime


def _trial(arguments, seed):
    """One model's verdict, and the oracles that it met."""
    # Graphs are many small objects, and the process ends with its model.
    gc.set_threshold(10_000_000)
    recipe = random_recipe(seed)
    signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, arguments.limit)
    verdict, used, reason = judge(recipe, arguments.further)
    signal.setitimer(signal.ITIMER_PROF, 0)
    if verdict != "right" or arguments.verbose:
        choices = " ".join(map(str, vars(recipe).values()))
        seconds = time.process_time()
        print(
            f"{seed} {verdict} in {used[-1]}, {seconds:.1f} s: {choices}. {reason[:300]}",
            flush=True,
        )
    return verdict, used


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="the number of models")
    parser.add_argument("--further", type=int, default=1, help="oracles besides the simulation")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--limit", type=float, default=0, help="seconds of CPU for each model")
    parser.add_argument("--verbose", action="store_true", help="print the right models too")
    parser.add_argument("--jobs", type=int, default=1, help="processes to run at once")
    arguments = parser.parse_args()

    # Each model has a process of its own, which inherits the lazy imports that this one makes.
    judge(Recipe("Bernoulli", "latent"), 20)
    verdicts = Counter()
    oracles = Counter()
    start = time.monotonic()
    seeds = range(arguments.first, arguments.first + arguments.count)
    with multiprocessing.get_context("fork").Pool(arguments.jobs, maxtasksperchild=1) as pool:
        for verdict, used in pool.imap(partial(_trial, arguments), seeds):
            verdicts[verdict] += 1
            oracles.update(used)
            if time.monotonic() - start > arguments.seconds:
                break
    total = verdicts.total()
    print(f"{total} models on PyMC {pm.__version__}, in {time.monotonic() - start:.0f} s")
    print(*(f"{verdict}: {n} ({n / total:.1%})" for verdict, n in verdicts.most_common()), sep="\n")
    print("Oracles:", dict(oracles.most_common()))


if __name__ == "__main__":
    with pytensor.config.change_flags(mode=PYTHON, cxx="", traceback__limit=0):
        main()
