"""Reading raw tables and labels."""

from pymc_discpost.tables.encoding import TableEncoding
from pymc_discpost.tables.labels import encode_labels

__all__ = ["TableEncoding", "encode_labels"]
