"""The ops that this package adds to PyTensor, each beside its rules for batching and lowering."""
