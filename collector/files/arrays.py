"""NumPy's .npy and .npz, and MATLAB's .mat. Only numbers and text are loaded, never a pickle."""

import io
import math
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.comparisons import EVERY_NUMBER, places, several_columns
from biotrial.collector.files.inputs import Input, check_document, check_unpacked, most_unpacked
from biotrial.collector.files.questions import NO_FORMAT, Question, advise, mapped
from biotrial.schema import limits
from biotrial.schema.errors import quote
from biotrial.schema.records import Floats

Array = NDArray[Any]

MAT_HEADER, MAT_COMPRESSED = 128, 15
MATRIX = {"yes": "matrix", "no": None}
PICKLED = "holds Python objects, which are never loaded, since that can run code. Save plain arrays"


def load_arrays(file: Input) -> dict[str, Array]:
    """A file's arrays by name. The one array of a .npy has none."""
    try:
        if file.array_kind == "mat":
            return _mat(file)
        content = io.BytesIO(file.whole())
        if file.array_kind == "npy":
            return dict(_members("", _npy(content)))
        with zipfile.ZipFile(content) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            check_document(unpacked)
            check_unpacked(unpacked, file.size)
            arrays: dict[str, Array] = {}
            for name in archive.namelist():
                with archive.open(name) as member:
                    arrays |= dict(_members(name.removesuffix(".npy"), _npy(member)))
            return arrays
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # these libraries raise most anything at a damaged file
        raise Unreadable(f"it cannot be read as .{file.array_kind}: {quote(error)}") from None


def _npy(stream: IO[bytes]) -> Array:
    is_first = np.lib.format.read_magic(stream) == (1, 0)
    header = (
        np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
    )
    shape, _, dtype = header(stream)
    if dtype.hasobject:
        raise Unreadable(f"it {PICKLED}, as with numpy.save(file, numpy.array(scores, float)).")
    _check_count(math.prod(shape))
    check_document(math.prod(shape) * dtype.itemsize)
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)


def _mat(file: Input) -> dict[str, Array]:
    from scipy.io import loadmat, whosmat

    content = file.whole()
    if content.startswith(b"MATLAB 7.3"):
        raise Unreadable("it is in MATLAB's format 7.3. Save it again with save(file, '-v7').")
    _check_packing(content, file.size)
    _check_count(sum(math.prod(shape) for _, shape, _ in whosmat(io.BytesIO(content))))
    variables = loadmat(io.BytesIO(content), simplify_cells=True)
    return dict(
        member
        for name, value in variables.items()
        if not name.startswith("__")
        for member in _members(name, value)
    )


def _check_packing(content: bytes, size: int) -> None:
    """SciPy would unpack each variable whole, whatever its size."""
    tag = struct.Struct("<II" if content[MAT_HEADER - 2 : MAT_HEADER] == b"IM" else ">II")
    start, unpacked = MAT_HEADER, 0
    most = min(most_unpacked(size), limits.LARGEST_DOCUMENT)
    while start + tag.size <= len(content):
        kind, length = tag.unpack_from(content, start)
        start += tag.size + length
        if kind == MAT_COMPRESSED:
            packed = memoryview(content)[start - length : start]
            unpacked += len(zlib.decompressobj().decompress(packed, most - unpacked + 1))
            check_unpacked(unpacked, size)
            check_document(unpacked)


def _check_count(count: int) -> None:
    if count > limits.MOST_SCORES:
        raise Unreadable(f"it holds {count:,} values; the limit is {limits.MOST_SCORES:,}")


def _members(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """The fields of a struct or of a structured array are arrays of their own."""
    if isinstance(value, dict) or getattr(getattr(value, "dtype", None), "names", None):
        for member in value if isinstance(value, dict) else value.dtype.names:
            yield from _members(f"{name}.{member}".lstrip("."), value[member])
        return
    array = value if isinstance(value, np.ndarray) else np.array(value, ndmin=1)
    if array.dtype.kind == "O" and all(isinstance(cell, str) for cell in array.flat):
        array = array.astype(str)
    yield name, array.ravel() if max(array.shape, default=1) == array.size else array


def column(name: str, array: Array) -> pa.Array:
    if array.dtype.kind in "US":
        return pa.array(np.char.strip(array.astype(str)).ravel(), pa.string())
    if array.dtype.kind not in "biuf":
        raise Unreadable(f"{quote(name or 'its array')} is not an array of real numbers or of text")
    if array.dtype.kind != "f":
        return pa.array(array.ravel().astype(np.int64))
    narrow = array.dtype.itemsize < 8
    return raw.native(pa.array(array.ravel().astype(np.float32 if narrow else float, copy=False)))


def _chosen(arrays: dict[str, Array], wanted: Sequence[str], dimensions: int) -> tuple[str, Array]:
    fitting = [
        name for name, array in arrays.items() if array.ndim == dimensions and array.size > 1
    ]
    names = [name for name in wanted if name in arrays] or fitting or list(arrays)
    if len(names) != 1:
        raise Unreadable(
            f"it holds {_described(arrays)}",
            advise(". Name the one with the scores: {map:score=NAME}."),
            Question("Which array holds the scores?", {name: f"score={name}" for name in names}),
        )
    return names[0], arrays[names[0]]


def _described(arrays: dict[str, Array]) -> str:
    shown = [f"{quote(name)} ({' × '.join(map(str, a.shape))})" for name, a in arrays.items()]
    return ", ".join(shown[:20]) or "no array"


def only_list(file: Input, wanted: Sequence[str]) -> dict[str, pa.Array]:
    """One of a pair of lists, by what each of its columns adds to the name of the scale."""
    name, array = _chosen(load_arrays(file), wanted, 1)
    if array.ndim == 1 or EVERY_NUMBER in wanted:
        return {"": column(name, array)}
    if array.ndim > 2:
        advice = advise(". To read it all: {map:score=all}.")
        raise Unreadable(f"its array has {array.ndim} dimensions", advice)
    numbers = [str(n + 1) for n in range(array.shape[1])]
    if not wanted or not {*wanted} <= {*numbers}:
        raise several_columns(numbers)
    return {f"/{number}": column(name, array[:, int(number) - 1]) for number in wanted}


def only_matrix(file: Input, wanted: Sequence[str]) -> Floats:
    arrays = load_arrays(file)
    name, array = _chosen(arrays, wanted, 2)
    if array.ndim != 2 or array.dtype.kind not in "iuf":
        raise Unreadable(f"it holds {_described(arrays)}, and no matrix", NO_FORMAT)
    labels = [n for n, other in arrays.items() if n != name and len(other) in array.shape]
    if labels and not wanted:
        raise Unreadable(
            f"{quote(labels[0])} may say who the mates are, and labels are read only from text. "
            "Save the matrix as CSV with them",
            advise(" or, if the mates are on the diagonal, add {}.", mapped("score", name)),
        )
    scores = column(name, array).cast(pa.float64(), safe=False)
    return np.asarray(scores.to_numpy(zero_copy_only=False)).reshape(array.shape)


def as_table(file: Input, notes: list[str]) -> Cells:
    """Vectors side by side, each as long as it is; or the columns of one array."""
    arrays = load_arrays(file)
    if len(arrays) == 1 and (array := next(iter(arrays.values()))).ndim == 2:
        labelled = len(array) < 10 and any(np.isin(row, (-1, 0, 1)).all() for row in array)
        if len(array) < array.shape[1] and labelled:  # a row of labels, and rows of scores
            array = array.T
        if array.shape[0] == array.shape[1] or array.shape[1] > limits.MOST_COLUMNS:
            raise Unreadable(
                f"it holds an array of {array.shape[0]:,} × {array.shape[1]:,}",
                advise(". If it is a matrix with the mates on its diagonal, add {format:matrix}."),
                Question("Is it a matrix with the mates on its diagonal?", MATRIX, "format"),
            )
        arrays = {f"#{n + 1}": array[:, n] for n in range(array.shape[1])}
    vectors = {
        name or "#1": array
        for name, array in arrays.items()
        if array.ndim == 1 and array.dtype.kind in "biufUS"
    }
    longest = max(map(len, vectors.values()), default=0)
    vectors = {name: array for name, array in vectors.items() if len(array) > 1 or longest == 1}
    if not vectors:
        raise Unreadable(
            f"it holds {_described(arrays)}, and no list of scores",
            advise(". For a matrix, add {format:matrix}."),
        )
    if others := {name: a for name, a in arrays.items() if (name or "#1") not in vectors}:
        notes.append(
            f"These arrays are not lists of scores, and are left out: {_described(others)}."
        )
    columns = {}
    for name, array in vectors.items():
        # Here a null is the end of a short list, and NaN a failed acquisition.
        values = column(name, array)
        values = values.fill_null(math.nan) if values.null_count else values
        columns[name] = pa.concat_arrays([values, pa.nulls(longest - len(values), values.type)])
    return Cells(columns, places(longest))
