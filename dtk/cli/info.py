"""Show the versions, the FFTW library, the instruction set and the devices."""

import argparse
import platform

import numpy as np

from dtk._version import __version__
from dtk.base import core
from dtk.base.settings import thread_count
from dtk.encoding import devices
from dtk.storage.manifest import FORMAT_VERSION
from dtk.storage.writing import show


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds nothing, as the command takes no flags."""


def execute(flags: argparse.Namespace) -> None:
    try:
        devices.load_fftw()
        library = core.fftw_description()
    except ImportError as error:
        library = str(error)
    for name, value in {
        "dtk": f"{__version__} (format version {FORMAT_VERSION}, compiler {core.COMPILER})",
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "NumPy": np.__version__,
        "FFTW": library,
        "instruction set": core.instruction_set(),
        "devices": f"\n{'':17}".join([f"cpu ({thread_count(None)} threads)", *devices.describe()]),
    }.items():
        show(f"{name + ':':17}{value}")
