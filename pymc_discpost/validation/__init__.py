"""How well a fit predicts rows that it has not seen.

Fits, or probabilities with their labels, go in. Out come scores and comparisons.
"""
