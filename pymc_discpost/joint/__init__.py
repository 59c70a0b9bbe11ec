"""L[i, k] = log p(c = k, the observed cells of row i | θ): its graph, and its values."""
