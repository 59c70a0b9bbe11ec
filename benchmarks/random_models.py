"""Random models under oracles that know no model. It prints each fault, and then the rates.

python benchmarks/random_models.py FIRST_SEED COUNT [--further ORACLES] [--limit SECONDS]
"""

import argparse
import gc
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import pymc as pm
import pytensor

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.checks import PYTHON
from support.oracles import OutOfTime, judge
from support.random_models import random_recipe


def _give_up(*_):
    raise OutOfTime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="the number of models")
    parser.add_argument("--further", type=int, default=1, help="oracles besides the simulation")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--limit", type=float, default=0, help="seconds of CPU for each model")
    parser.add_argument("--verbose", action="store_true", help="print the right models too")
    arguments = parser.parse_args()

    signal.signal(signal.SIGPROF, _give_up)
    verdicts = Counter()
    oracles = Counter()
    start = time.monotonic()
    for seed in range(arguments.first, arguments.first + arguments.count):
        if time.monotonic() - start > arguments.seconds:
            break
        before = time.process_time()
        recipe = random_recipe(seed)
        signal.setitimer(signal.ITIMER_PROF, arguments.limit)
        verdict, used, reason = judge(recipe, arguments.further)
        signal.setitimer(signal.ITIMER_PROF, 0)
        gc.collect()
        verdicts[verdict] += 1
        oracles.update(used)
        if verdict != "right" or arguments.verbose:
            choices = " ".join(map(str, vars(recipe).values()))
            seconds = time.process_time() - before
            print(
                f"{seed} {verdict} in {used[-1]}, {seconds:.1f} s: {choices}. {reason[:300]}",
                flush=True,
            )
    total = verdicts.total()
    print(f"{total} models on PyMC {pm.__version__}, in {time.process_time():.0f} s of CPU")
    print(*(f"{verdict}: {n} ({n / total:.1%})" for verdict, n in verdicts.most_common()), sep="\n")
    print("Oracles:", dict(oracles.most_common()))


if __name__ == "__main__":
    # Graphs are many small objects, which stay alive until their model is done with.
    gc.freeze()
    gc.set_threshold(3_000_000)
    with pytensor.config.change_flags(mode=PYTHON, cxx="", traceback__limit=0):
        main()
