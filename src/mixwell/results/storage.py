"""Traces in netCDF files, laid out as ArviZ lays them out."""

import errno
import io
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mixwell.results.trace import Trace

FORMAT = 1
# The ending of a file that is still being written.
PARTIAL = ".partial"
_VERSION_ATTRIBUTE = "mixwell_format"
# Lists the attributes that are written as JSON, since netCDF has no type for them.
_JSON_ATTRIBUTE = "mixwell_json"
# A variable larger than this is written some draws at a time: it may not fit in memory.
_SLAB_BYTES = 2**23


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to. The file takes the place of `path` once it is whole and on the disk."""
    path = path.resolve()
    partial = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}{PARTIAL}")
    try:
        partial.touch()
        if path.exists():
            shutil.copymode(path, partial)
        yield partial
        _flush(partial)
        partial.replace(path)
        _flush(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def _storable(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    def is_native(value: Any) -> bool:
        if isinstance(value, np.ndarray):
            return value.ndim == 1 and value.size > 1 and value.dtype.kind in "iuf"
        return isinstance(value, str | float | np.number) or (
            type(value) is int and abs(value) < 2**63
        )

    encoded = {k: json.dumps(v, default=plain) for k, v in attrs.items() if not is_native(v)}
    return {**attrs, **encoded} | ({_JSON_ATTRIBUTE: json.dumps([*encoded])} if encoded else {})


def _restored(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in attrs.items()}
    encoded = json.loads(plain.pop(_JSON_ATTRIBUTE, "[]"))
    return plain | {name: json.loads(plain[name]) for name in encoded}


def storable_labels(labels: np.ndarray) -> np.ndarray:
    """Labels that a file has no type for, such as tuples or intervals, become text."""
    if labels.dtype.kind not in "OT":
        return labels
    values = pd.Index(labels.tolist(), tupleize_cols=False).to_numpy()
    return np.array([*map(str, values)], str) if values.dtype == object else values


def _storable_group(node: xr.DataTree) -> xr.Dataset:
    dataset = node.to_dataset(inherit=False).drop_encoding()
    for name, labels in dataset.coords.items():
        if labels.ndim == 1 and labels.dtype.kind not in "iuf":
            storable = storable_labels(labels.to_index().to_numpy())
            dataset = dataset.assign_coords({name: (labels.dims, storable)})
    dataset.attrs = _storable(dataset.attrs)
    return dataset


def _is_large(array: xr.DataArray) -> bool:
    return array.nbytes > _SLAB_BYTES and array.dtype.kind in "fiub"


def _write_in_slabs(group: Any, name: str, array: xr.DataArray) -> None:
    group.dimensions.update({d: n for d, n in array.sizes.items() if d not in group.dimensions})
    is_bool = array.dtype == bool
    target = group.create_variable(name, array.dims, np.int8 if is_bool else array.dtype)
    # xarray's convention for Booleans.
    target.attrs.update(array.attrs | ({"dtype": "bool"} if is_bool else {}))
    # Slabs are cut along the first axis whose elements fit into one.
    sizes = array.dtype.itemsize * np.cumprod([1, *array.shape[:0:-1]])[::-1]
    axis = int(np.argmax(sizes <= _SLAB_BYTES))
    step = int(_SLAB_BYTES // sizes[axis])
    for before in np.ndindex(array.shape[:axis]):
        for at in range(0, array.shape[axis], step):
            key = (*before, slice(at, at + step))
            target[key] = array.variable[key].values


def _write(trace: xr.DataTree, file: Path) -> None:
    import h5netcdf

    groups = {
        "/" if n is trace else n.relative_to(trace): _storable_group(n) for n in trace.subtree
    }
    groups["/"].attrs[_VERSION_ATTRIBUTE] = FORMAT
    large = {
        path: [name for name, array in dataset.items() if _is_large(array)]
        for path, dataset in groups.items()
    }
    # HDF5 can crash the process if the disk fills up under it. So it lays the file out in memory,
    # and writes to the disk only what there is known to be room for.
    with h5netcdf.File(layout := io.BytesIO(), "w") as opened:
        for path, dataset in groups.items():
            # `to_netcdf` would ask any Dask cluster that is running for a lock, and fail.
            store = xr.backends.H5NetCDFStore(opened, path, "w")
            dataset.drop_vars(large[path]).dump_to_store(store)
    size = sum(groups[path][name].nbytes + 2**16 for path in large for name in large[path])
    with file.open("wb") as stream:
        stream.write(layout.getbuffer())
        # This fails if a file may not grow so large.
        stream.truncate(stream.tell() + size)
        stream.truncate(stream.tell())
    if size > shutil.disk_usage(file).free:
        raise OSError(errno.ENOSPC, "")
    if any(large.values()):
        with h5netcdf.File(file, "a") as opened:
            for path, names in large.items():
                for name in names:
                    group = opened if path == "/" else opened[path]
                    _write_in_slabs(group, str(name), groups[path][name])


def save(trace: xr.DataTree, path: str | os.PathLike[str]) -> None:
    """Write a trace. Whatever happens, `path` is either the old file or the whole new one."""
    path = Path(path).expanduser()
    try:
        with replacing(path) as partial:
            _write(trace, partial)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OSError(error.errno, f"can't save the trace as {str(path)!r}: {cause}") from None


def load(path: Path) -> Trace:
    """Read a file that `save`, or ArviZ, has written."""
    # A file object, so that no name is ever taken for a URL.
    with path.open("rb") as file:
        try:
            with xr.open_datatree(file, engine="h5netcdf") as tree:
                written_as = int(tree.attrs.get(_VERSION_ATTRIBUTE, FORMAT))
                nodes = tree.subtree if written_as <= FORMAT else []
                groups = {n.path: n.to_dataset(inherit=False).load() for n in nodes}
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise ValueError(
                f"{str(path)!r} is not a netCDF file, or is damaged: {error}"
            ) from None
    if written_as > FORMAT:
        raise ValueError(
            f"{str(path)!r} has format version {written_as}, and this mixwell reads "
            f"up to {FORMAT}: upgrade it"
        )
    if len(groups) == 1:
        raise ValueError(f"{str(path)!r} is no trace: it has no group such as 'posterior'")
    groups["/"].attrs.pop(_VERSION_ATTRIBUTE, None)
    for dataset in groups.values():
        dataset.attrs = _restored(dataset.attrs)
    return Trace.from_dict(groups)
