"""Documents whose words all come from one topic."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_discpost.families._classes import observe_classes
from pymc_discpost.families._documents import read_documents
from pymc_discpost.families._inputs import read_labels, require_positive, require_whole
from pymc_discpost.tables import RawTable


def mixture_of_unigrams(
    counts: RawTable,
    labels: ArrayLike,
    *,
    word_prior: float = 1.0,
    class_prior: float = 1.0,
    topics_per_class: int = 1,
    topic_prior: float = 1.0,
) -> pm.Model:
    """Build a model in which a document draws all its words from one of its class's topics.

    Parameters
    ----------
    counts : array-like or SciPy sparse matrix of shape (documents, words)
        Empty documents are valid. Sparse counts are not made dense.
    labels : array-like of shape (documents,)
        A gap marks an unlabelled document.
    word_prior : float, default 1
        The Dirichlet concentration of a topic's word probabilities. The paper's is 25.
    class_prior : float, default 1
        That of the class probabilities.
    topics_per_class : int, default 1
        With one, this is multinomial naive Bayes. With more, the rewrite sums over "z", each
        document's topic.
    topic_prior : float, default 1
        The Dirichlet concentration of the topics' shares within a class.

    Returns
    -------
    pm.Model
        It observes "c" and "x".

    Examples
    --------
    >>> mixture_of_unigrams([[3, 0, 1], [0, 2, 2]], ["sport", "trade"]).free_RVs
    [pi, beta]
    """
    require_whole(1, topics_per_class=topics_per_class)
    require_positive(word_prior=word_prior, class_prior=class_prior, topic_prior=topic_prior)
    documents = read_documents(counts)
    coords, codes = read_labels(counts, labels, len(documents.lengths))
    concentration = np.full(len(documents.words), word_prior, dtype=float)

    with pm.Model(coords=coords | {"word": documents.words}) as model:
        c = observe_classes(codes, class_prior)
        if topics_per_class == 1:
            p = pm.Dirichlet("beta", concentration, dims=("class", "word"))[c]
        else:
            model.add_coord("topic", np.arange(topics_per_class))
            beta = pm.Dirichlet("beta", concentration, dims=("class", "topic", "word"))
            evenness = np.full(topics_per_class, topic_prior, dtype=float)
            shares = pm.Dirichlet("shares", evenness, dims=("class", "topic"))
            p = beta[c, pm.Categorical("z", shares[c], dims="row")]
        pm.Multinomial(
            "x", n=documents.lengths, p=p, observed=documents.observed, dims=("row", "word")
        )
    return model
