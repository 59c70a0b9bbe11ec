"""Whether a rewrite and its fit can be trusted.

A model goes in, with or without its draws. Out come reports for a person to read: what the rewrite
found, whether the predictions have converged, and how accurate the integrals are.
"""
