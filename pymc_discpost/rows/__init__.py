"""The model of one row, and the numbers that it reads.

The user's arrays, frames and traces go in, and are matched by label. Out come a `Table` of rows
and the `Draws` of the parameters, both keyed by the placeholders of a `RowModel`.
"""
