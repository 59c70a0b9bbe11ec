"""Where L is built: L[i, k] = log p(c = k, the observed cells of row i | θ).

An `Analysis` and a `Table` go in. Out comes the graph of L (`matrix`), with latents and gaps
removed, and its values for any draws (`log_probabilities`).
"""
