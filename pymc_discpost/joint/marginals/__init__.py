"""The ways to remove an unknown from a row's density: sums, sub-matrices and integrals."""
