"""Finds FFTW for the core, on first use."""

import functools
import importlib.machinery
import importlib.util
import os
import sys
from importlib import resources

from dtk.base import core
from dtk.base.settings import check_choice


@functools.cache
def load() -> None:
    """Prefer the FFTW in pyFFTW's wheel, which is the same on every machine, to the system's."""
    source = os.environ.get("DTK_FFTW")
    candidates = {"pyfftw": _pyfftw_libraries(), "system": _system_libraries()}
    if source:
        candidates = {source: candidates[check_choice("DTK_FFTW", source, candidates)]}
    wisdom = [
        path.read_text()
        for path in sorted(resources.files("dtk").joinpath("data").iterdir(), key=str)
        if path.name.endswith(".wisdom")
    ]
    try:
        core.load_fftw([paths for paths in candidates.values() if paths], wisdom)
    except RuntimeError as error:
        advice = "The spectral and sparse methods need no FFTW."
        if not candidates.get("pyfftw"):
            advice = "Run `pip install pyfftw`, or install FFTW 3."
        raise ImportError(f"{error}. {advice}") from None


def _pyfftw_libraries() -> list[str]:
    """pyFFTW's extension links to FFTW. Importing the package would load SciPy and Dask too."""
    package = importlib.util.find_spec("pyfftw")
    folders = package.submodule_search_locations if package else None
    extension = folders and importlib.machinery.PathFinder.find_spec("pyfftw", list(folders))
    return [extension.origin] if extension and extension.origin else []


def _system_libraries() -> list[str]:
    suffix = "3.dylib" if sys.platform == "darwin" else "so.3"
    return [f"libfftw3f.{suffix}", f"libfftw3.{suffix}"]
