"""The peak memory of loading word vectors in each format, as a multiple of the matrix (Linux)."""

import argparse
import gzip
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import dtk
from benchmarks.contenders import machine
from benchmarks.sparse_growth import megabytes

SHAPES = ["200000x300", "400000x100", "400000x50"]
FILES = ["glove.txt", "word2vec.bin", "word2vec.bin.gz", "array.npy"]


def write_files(folder: Path, rows: int, width: int) -> None:
    """Random vectors, for words of eight letters."""
    words = [f"w{row:07}" for row in range(rows)]
    matrix = np.random.default_rng(0).standard_normal((rows, width), np.float32)
    np.save(folder / "array.npy", matrix)
    (folder / "array.vocab").write_text("\n".join(words))
    line = "%s" + " %.5f" * width + "\n"
    with (folder / "glove.txt").open("w") as text, (folder / "word2vec.bin").open("wb") as binary:
        binary.write(f"{rows} {width}\n".encode())
        for word, vector in zip(words, matrix, strict=True):
            text.write(line % (word, *vector.tolist()))
            binary.write(f"{word} ".encode() + vector.astype("<f4").tobytes() + b"\n")
    with (
        (folder / "word2vec.bin").open("rb") as binary,
        gzip.open(folder / "word2vec.bin.gz", "wb", compresslevel=1) as compressed,
    ):
        shutil.copyfileobj(binary, compressed)


def peak_megabytes(path: Path) -> float:
    """How far loading raises the resident memory of this process."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    dtk.Encoder(word_vectors=path)
    return megabytes("VmHWM") - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, metavar="WORDSxWIDTH")
    print(machine())
    for shape in parser.parse_args().shapes:
        rows, width = map(int, shape.split("x"))
        matrix_megabytes = 4 * rows * width / 2**20
        with tempfile.TemporaryDirectory() as folder:
            write_files(Path(folder), rows, width)
            for name in FILES:
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    peak = pool.submit(peak_megabytes, Path(folder, name)).result()
                print(
                    f"{rows:,} x {width}, {name}: {peak:.0f} MB, "
                    f"{peak / matrix_megabytes:.2f} times the matrix"
                )


if __name__ == "__main__":
    main()
