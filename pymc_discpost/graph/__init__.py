"""Reading a PyMC model, and reducing it to the graph of a single row."""
