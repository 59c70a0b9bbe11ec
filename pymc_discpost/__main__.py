"""Fit the Palmer penguins under both posteriors, and compare them on held-out rows."""

import argparse
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pymc.exceptions import ImputationWarning

import pymc_discpost as dp
from pymc_discpost.data import read_penguins


def main(arguments: Sequence[str] | None = None) -> pd.DataFrame:
    """Print the comparison, and return it."""
    parser = argparse.ArgumentParser("python -m pymc_discpost", description=__doc__)
    parser.add_argument("--draws", type=int, default=850, help="for each of two chains")
    parser.add_argument("--seed", type=int, default=0, help="for the split and the draws")
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore", ImputationWarning)  # The rewrite undoes the imputation.

    table = read_penguins().sample(frac=1, random_state=options.seed)
    features, species = table.drop(columns="species"), table["species"]
    train, test = slice(len(table) // 2), slice(len(table) // 2, None)
    print(
        f"Palmer penguins: {len(table[train])} rows to fit and {len(table[test])} to test, with "
        f"{features.isna().sum().sum()} missing cells.\nThe model is naive Bayes, which wrongly "
        "takes a bird's measurements to be independent."
    )
    model = dp.families.naive_bayes(features[train], species[train])
    new_rows = dp.families.TableEncoding.learn(features[train]).encode(features[test])
    columns = {}
    for name, rewrite in {"standard": dp.generative, "discriminative": dp.discriminative}.items():
        print(f"\nSampling the {name} posterior", flush=True)
        rewritten, target_accept = rewrite(model, "c"), 0.9 if name == "standard" else 0.99
        idata = dp.sample(
            options.draws,
            model=rewritten,
            tune=min(options.draws, 250),  # Tuning takes the most steps for each draw.
            chains=2,
            target_accept=target_accept,
            random_seed=options.seed,
            compute_convergence_checks=False,  # The table below has them, for the probabilities.
        )
        shares = dp.predict_proba(rewritten, idata, new_rows)
        diagnosis = dp.diagnose(rewritten, idata)
        is_right = shares.idxmax("class").to_numpy() == species[test].to_numpy()
        columns[name] = {
            "held-out perplexity": f"{dp.perplexity(shares, species[test]):.3f}",
            "held-out accuracy": f"{np.mean(is_right):.3f}",
            "R-hat of the probabilities": f"{diagnosis.r_hat:.3f}",
            "their bulk ESS": f"{diagnosis.ess_bulk:.0f}",
            "divergences": str(diagnosis.divergences),
        }
    comparison = pd.DataFrame(columns)
    print(f"\n{comparison}\n\nPerplexity is 1 for perfect predictions, and 3 for blind guesses.")
    return comparison


if __name__ == "__main__":
    main()
