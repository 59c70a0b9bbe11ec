"""From a model, or a density in closed form, to posterior draws.

`sample` and `Nuts` are the ways in. A model becomes a `Density`, whose graph is opened so that one
compilation serves every model of its form. JAX compiles it inside BlackJAX's NUTS (`kernel`), which
`in_xla` tunes and runs; any other density is sampled `in_python`. What has no gradient goes to
`pm.sample`. A trace comes out.
"""
