"""The studies of Salojärvi, Puolamäki, Savia and Kaski (2008).

Each is a function, and a command of ``python -m pymc_discpost.experiments``.
"""

from pymc_discpost.experiments.documents import document_study
from pymc_discpost.experiments.toy import toy_data, toy_study

__all__ = ["document_study", "toy_data", "toy_study"]
