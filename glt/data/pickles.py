"""Published pickles, opened so that no code in them can run.

A file can name only what `ALLOWED` lists. NumPy and SciPy trust the state that a pickle gives
their classes, down to raw pointers, so it gets stand-ins that take only numbers.
"""

import io
import pickle
from collections import OrderedDict, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import torch
from numpy.typing import NDArray


class _NumberType:
    def __init__(self, code: str, *flags: bool) -> None:
        self.code = code
        self.byte_order: Any = "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


def _numbers(data: bytes | str, kind: _NumberType) -> NDArray[Any]:
    dtype = np.dtype(str(kind.code))
    if dtype.kind not in "biuf":
        raise pickle.UnpicklingError(f"it holds an array of {dtype}, not of numbers")
    data = data.encode("latin1") if isinstance(data, str) else data  # Python 2's bytes
    return np.frombuffer(data, dtype.newbyteorder(kind.byte_order)).astype(dtype)


class _Array(np.ndarray[Any, Any]):
    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, fortran, data = state
        if self.size:  # a view of the old memory would outlive it
            raise pickle.UnpicklingError("it fills an array twice")
        numbers = _numbers(data, kind)
        super().__setstate__((1, shape, numbers.dtype, fortran, numbers.tobytes()))


class PickledCsr:
    """The fields of a SciPy CSR matrix."""

    def dense(self) -> NDArray[Any]:
        fields = vars(self)
        arrays = tuple(np.asarray(fields[key]) for key in ("data", "indices", "indptr"))
        matrix = scipy.sparse.csr_matrix(arrays, shape=fields["_shape"])
        matrix.check_format(full_check=True)  # `toarray` writes wherever the indices point
        return matrix.toarray()


_NUMPY = {
    "multiarray._reconstruct": lambda *_: _Array(0),
    "multiarray.scalar": lambda kind, data: _numbers(data, kind).item(),
    "numeric._frombuffer": lambda data, kind, shape, order: _numbers(data, kind).reshape(
        shape, order=order
    ),
}
ALLOWED: dict[str, Any] = {
    "__builtin__.list": list,
    "builtins.list": list,
    "collections.defaultdict": defaultdict,
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": lambda text, _: text.encode("latin1"),  # bytes, in protocol 2
    "numpy.dtype": _NumberType,
    "numpy.ndarray": None,  # only ever an argument of `_reconstruct`
    **{f"numpy.{core}.{name}": _NUMPY[name] for core in ("core", "_core") for name in _NUMPY},
    "scipy.sparse.csr.csr_matrix": PickledCsr,
    "scipy.sparse._csr.csr_matrix": PickledCsr,
    "torch._utils._rebuild_tensor_v2": lambda storage, offset, shape, strides, *_: (
        torch.empty(0, dtype=storage.dtype).set_(storage).as_strided(shape, strides, offset)
    ),
    # torch's own function unpickles these bytes with no restriction.
    "torch.storage._load_from_bytes": lambda data: torch.load(
        io.BytesIO(data), map_location="cpu", weights_only=True
    ),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which could run code")
        return ALLOWED[f"{module}.{name}"]


def load_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return _Unpickler(file, encoding="latin1").load()
        except pickle.UnpicklingError as error:
            raise pickle.UnpicklingError(f"{path.name} is refused: {error}") from error
