"""Documents that blend topics, in shares that depend on the class."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_discpost.families._classes import observe_classes
from pymc_discpost.families._documents import read_documents
from pymc_discpost.families._inputs import read_labels, require_positive, require_whole
from pymc_discpost.tables import RawTable


def mixture_of_ldas(
    counts: RawTable,
    labels: ArrayLike,
    *,
    topics: int = 4,
    word_prior: float = 2.0,
    class_prior: float = 50.0,
    topic_prior: float = 1.0,
) -> pm.Model:
    """Build latent Dirichlet allocation with common topics and a prior on them for each class.

    A document's topic shares "theta" are Dirichlet with its class's row of "alpha", which sums
    to one. The defaults are the paper's. Topics can swap places, so judge convergence on the
    predictions.

    Parameters
    ----------
    counts : array-like or SciPy sparse matrix of shape (documents, words)
        Empty documents are valid. Sparse counts are not made dense.
    labels : array-like of shape (documents,)
        A gap marks an unlabelled document.
    topics : int, default 4
        The integral over "theta" takes ``order ** (topics - 1)`` nodes.
    word_prior : float, default 2
        The Dirichlet concentration of a topic's word probabilities.
    class_prior : float, default 50
        That of the class probabilities.
    topic_prior : float, default 1
        That of each row of "alpha".

    Returns
    -------
    pm.Model
        It observes "c" and "x". The rewrite integrates "theta" out.

    Examples
    --------
    >>> mixture_of_ldas([[3, 0, 1], [0, 2, 2]], ["sport", "trade"], topics=2).free_RVs
    [pi, alpha, beta, theta]
    """
    require_whole(2, topics=topics)
    require_positive(word_prior=word_prior, class_prior=class_prior, topic_prior=topic_prior)
    documents = read_documents(counts)
    coords, codes = read_labels(counts, labels, len(documents.lengths))
    coords |= {"word": documents.words, "topic": np.arange(topics)}

    with pm.Model(coords=coords) as model:
        c = observe_classes(codes, class_prior)
        evenness = np.full(topics, topic_prior, dtype=float)
        alpha = pm.Dirichlet("alpha", evenness, dims=("class", "topic"))
        concentration = np.full(len(documents.words), word_prior, dtype=float)
        beta = pm.Dirichlet("beta", concentration, dims=("topic", "word"))
        theta = pm.Dirichlet("theta", alpha[c], dims=("row", "topic"))
        pm.Multinomial(
            "x",
            n=documents.lengths,
            p=theta @ beta,
            observed=documents.observed,
            dims=("row", "word"),
        )
    return model
