"""Reads libsvm's format, in which a feature that a row leaves out is zero."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from brstudy.errors import UserError
from brstudy.streams.files.lines import bounded_lines
from brstudy.streams.files.sources import Source
from brstudy.tabular.raw import EmptyFile, RawTable, check_size, row_number


def read_libsvm(source: Source) -> RawTable:
    """Read a libsvm file.

    The features are named by their indices as written, until `with_common_features` renames them.
    """
    from sklearn.datasets import load_svmlight_file

    with source.open("latin-1") as text:  # scikit-learn sets no limits
        check_size(sum(1 for _ in bounded_lines(text)), 1)
    with source.open() as file:
        try:
            X, y = load_svmlight_file(file, zero_based=True)
        except (ValueError, OverflowError) as error:
            raise UserError(f"It is not valid libsvm: {error}") from None
    if len(y) == 0:
        raise EmptyFile
    first = 0 if (X.indices == 0).any() else 1
    check_size(len(y), X.shape[1] - first)
    features = np.asarray(X.T.toarray(order="C"))[first:]
    names = ["label", *map(str, range(first, X.shape[1]))]
    columns = [pa.chunked_array([values]) for values in (y, *features)]
    return RawTable(names, columns, row_number, default_target=0)


def with_common_features(tables: dict[str, RawTable]) -> dict[str, RawTable]:
    """Give all the tables the same features, named x0, x1 and so on.

    Only all files together show how many features there are, and whether they count from 0.
    """
    indices = sorted({index for table in tables.values() for index in table.names[1:]}, key=int)
    check_size(sum(map(len, tables.values())), len(indices))
    names = ["label", *(f"x{i}" for i in range(len(indices)))]
    widened = {}
    for name, table in tables.items():
        own = dict(zip(table.names, table.columns, strict=True))
        zeros = pa.chunked_array([np.zeros(len(table))])
        columns = [own.get(index, zeros) for index in ("label", *indices)]
        widened[name] = replace(table, names=names, columns=columns)
    return widened
