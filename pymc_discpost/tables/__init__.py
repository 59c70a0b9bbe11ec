"""Raw tables and labels go in; float arrays with NaN for gaps, and class codes, come out.

`frames` finds the columns and rows, `cells` reads one column, `kinds` and `columns` learn what it
holds, and `encoding` keeps that for later tables. `checks` warns of data that look wrong.
"""

from pymc_discpost.tables.encoding import TableEncoding
from pymc_discpost.tables.frames import RawTable
from pymc_discpost.tables.labels import Labels, encode_labels

__all__ = ["Labels", "RawTable", "TableEncoding", "encode_labels"]
