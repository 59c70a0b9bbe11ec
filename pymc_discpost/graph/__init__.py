"""PyTensor tools that know nothing of models.

Graphs go in. Out come edited copies, copies with a further axis, or their values on NumPy.
"""
