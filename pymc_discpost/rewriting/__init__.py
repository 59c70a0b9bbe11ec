"""From L to a new PyMC model, and back.

A generative model goes in, and a model with the likelihood p(c | x, θ) comes out (`transforms`).
Given such a model, `record` finds what it was rewritten from, for the queries and for refits.
"""
