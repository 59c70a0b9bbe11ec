"""From L to a new PyMC model."""
