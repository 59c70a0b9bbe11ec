"""Run one of the paper's studies."""

import argparse
from collections.abc import Sequence

from pymc_discpost.errors import DataError
from pymc_discpost.experiments import document_study, toy_study


def main(arguments: Sequence[str] | None = None) -> None:
    """Parse the command line, run the study, and print its mean perplexities."""
    parser = argparse.ArgumentParser("python -m pymc_discpost.experiments", description=__doc__)
    studies = parser.add_subparsers(dest="study", required=True)
    toy = studies.add_parser("toy", help="figures 1 and 2")
    toy.add_argument("--sampler", choices=("nuts", "metropolis"), default="nuts")
    documents = studies.add_parser("documents", help="table 1")
    documents.add_argument("folder", help="holds NAME_counts.csv.gz and NAME_labels.csv")
    for study in (toy, documents):
        study.add_argument("--out", default="results", help="the folder for results and figures")
        study.add_argument("--quick", action="store_true", help="a small, rough run")
        study.add_argument("--n-jobs", type=int, help="processes, as in joblib")
    options = vars(parser.parse_args(arguments))
    try:
        if options.pop("study") == "toy":
            means = toy_study(**options).pivot_table("perplexity", ["missing", "k", "n"], "method")
        else:
            results = document_study(**options)
            means = results.pivot_table("perplexity", ["corpus", "setting"], "method")
    except DataError as error:
        parser.error(str(error))
    print(means.round(2).to_string())


if __name__ == "__main__":
    main()
