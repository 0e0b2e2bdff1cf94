"""The batched shuffled convolution on SciPy's and torch's FFTs, in slices that fit the cache."""

import numpy as np
import scipy.fft
import torch

from dtk.base.arrays import Floats
from dtk.encoding.reference import Convolution


def with_scipy(u: Floats, v: Floats, threads: int, rows: int) -> Floats:
    dim, out = u.shape[1], np.empty_like(u)
    first, second = Convolution(dim).shuffles
    with scipy.fft.set_workers(threads):
        for start in range(0, len(u), rows):
            part = slice(start, start + rows)
            spectra = scipy.fft.rfft(u[part].take(first, axis=1))
            spectra *= scipy.fft.rfft(v[part].take(second, axis=1))
            out[part] = scipy.fft.irfft(spectra, dim, overwrite_x=True)
    return out


def with_torch(u: Floats, v: Floats, threads: int, rows: int) -> Floats:
    torch.set_num_threads(threads)
    dim, out = u.shape[1], np.empty_like(u)
    first, second = map(torch.from_numpy, Convolution(dim).shuffles)
    for a, b, result in zip(*(torch.from_numpy(x).split(rows) for x in (u, v, out)), strict=True):
        spectra = torch.fft.rfft(a.index_select(1, first))
        spectra *= torch.fft.rfft(b.index_select(1, second))
        torch.fft.irfft(spectra, dim, out=result)
    return out
