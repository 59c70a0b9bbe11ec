"""From a model, or a density in closed form, to posterior draws by the quickest road.

`sample` and `Nuts` are the ways in. A model becomes a `Density`, whose graph is opened so that one
compilation serves every model of its form; `backends` chooses the compiler; and `chains` runs NUTS
on as many cores as will help. What has no gradient goes to `pm.sample`. A trace comes out.
"""
