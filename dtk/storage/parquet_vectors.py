"""Parquet's column of vectors: lists of one length, or structs of `indices` and `values`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from dtk.base.arrays import Floats, csr_from, stacked
from dtk.base.errors import InputError, import_extra
from dtk.storage import manifest
from dtk.storage.batches import Vectors


def to_arrow(vectors: Vectors) -> Any:
    arrow = import_extra("pyarrow", "parquet")
    if isinstance(vectors, np.ndarray):
        return arrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    starts = vectors.indptr.astype(np.int32)
    fields = {"indices": vectors.indices.astype(np.int32), "values": vectors.data}
    lists = [arrow.ListArray.from_arrays(starts, numbers) for numbers in fields.values()]
    return arrow.StructArray.from_arrays(lists, list(fields))


def open_parquet(path: Path, read_vectors: bool = True) -> tuple[Any, manifest.Manifest]:
    """The file carries its own manifest, so it opens wherever it is copied."""
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    try:
        with path.open("rb") as stream, parquet.ParquetFile(stream) as file:
            text = (file.schema_arrow.metadata or {}).get(manifest.PARQUET_KEY)
            if text is None:
                raise InputError(f"{path}: it holds no dtk manifest")
            description = manifest.loads(text, path)
            if file.metadata.num_rows != (rows := description["rows"]):
                raise InputError(
                    f"{path}: it has {file.metadata.num_rows} rows, its manifest {rows}"
                )
            if not read_vectors:
                return None, description
            groups = (
                file.read_row_group(group, [description["vector_column"]])[0].combine_chunks()
                for group in range(file.num_row_groups)
            )
            dim = description["encoder"]["dim"]
            if manifest.is_of_sparse_method(description):
                return _read_sparse(groups, dim), description
            return _read_dense(groups, (rows, dim), description["dtype"]), description
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path}: it is damaged or cut short: {error}") from None


def _read_dense(groups: Iterable[Any], shape: tuple[int, int], dtype: str) -> Floats:
    vectors, start = np.empty(shape, dtype), 0
    for group in groups:
        vectors[start : start + len(group)] = group.flatten().to_numpy().reshape(len(group), -1)
        start += len(group)
    return vectors


def _read_sparse(groups: Iterable[Any], dim: int) -> Vectors:
    parts = []
    for group in groups:
        indices, values = group.field("indices"), group.field("values")
        arrays = (x.to_numpy() for x in (values.flatten(), indices.flatten(), indices.offsets))
        try:
            parts.append(csr_from(*arrays, dim=dim))
            parts[-1].check_format()
        except ValueError as error:
            raise OSError(error) from None
    return stacked(parts)
