"""The discriminative posterior for any generative PyMC classifier."""

from pymc_discpost import families, logistic
from pymc_discpost.accuracy import integration_error
from pymc_discpost.errors import DataError, IntegrationWarning, ModelError
from pymc_discpost.predict import predict_proba
from pymc_discpost.scores import perplexity
from pymc_discpost.transforms import coupled, discriminative, generative

__version__ = "0.1.0"
