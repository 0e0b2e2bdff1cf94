"""A new virtual environment, as a user would make it. It needs only the standard library."""

import os
import subprocess
import textwrap
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_LEAKS = ("DTK_", "CUDA_HOME", "CUDA_PATH", "CUDAToolkit_", "LD_LIBRARY_PATH", "PYTHONPATH")


class Environment:
    def __init__(self, folder: Path, *, path: list[str]) -> None:
        """Programs are looked for in the environment, and then only in the folders of `path`."""
        venv.create(folder, with_pip=True, symlinks=True)
        self.folder = folder
        self._variables = {k: v for k, v in os.environ.items() if not k.startswith(_LEAKS)}
        self._variables["PATH"] = os.pathsep.join([str(folder / "bin"), *path])

    def run(self, *command: object, **variables: str) -> str:
        """What the command prints. It runs outside the checkout, whose `dtk` it must not import."""
        return subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=self._variables | variables,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout.strip()

    def install(self, *arguments: object, **variables: str) -> None:
        self.run("pip", "install", "--quiet", "--no-compile", *arguments, **variables)

    def python(self, code: str, **variables: str) -> str:
        return self.run("python", "-c", textwrap.dedent(code), **variables)
