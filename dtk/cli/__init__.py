"""The `dtk` command. Each subcommand is a module with `configure` and `execute`.

Its `MEMORY_ADVICE` names the flags of its own that save memory.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from tqdm import tqdm

from dtk._version import __version__
from dtk.base.errors import InputError, InputWarning
from dtk.base.terminal import printable
from dtk.cli import compare, encode, explain, info, parse, predict, search, senteval, train


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def main(arguments: Sequence[str] | None = None) -> int:
    # Abbreviated flags would break when a later release adds a flag with the same start.
    parser = _Parser(
        prog="dtk",
        description="Turn parse trees into vectors.",
        epilog="With no data at hand, try `dtk encode --sample`. `dtk COMMAND --help` "
        "lists the flags.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"dtk {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (encode, parse, search, compare, train, predict, explain, senteval, info):
        name, about = module.__name__.rpartition(".")[2], module.__doc__
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        module.configure(command)
        command.set_defaults(module=module)
    options = parser.parse_args(arguments)

    with warnings.catch_warnings():
        warnings.simplefilter("always", InputWarning)
        warnings.showwarning = lambda message, *_: _say("note", message)
        try:
            options.module.execute(options)
        except KeyboardInterrupt as error:
            _say("interrupted", *error.args)
            return 130
        except BrokenPipeError:  # as under `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except (MemoryError, RuntimeError) as error:  # torch raises the latter, on any device
            if isinstance(error, RuntimeError) and "memory" not in str(error):
                raise
            advice = getattr(options.module, "MEMORY_ADVICE", "close other programs")
            _say("error", error if "DTK_" in str(error) else f"out of memory; {advice}")
            return 1
        except (ImportError, InputError, OSError) as error:  # anything else is a bug of dtk's
            _say("error", error)
            return 1
    return 0


def _say(*parts: object) -> None:
    """One line on standard error, above the progress bar if there is one."""
    line = ": ".join(["dtk", *map(str, parts)]).replace("\n", " ")
    tqdm.write(printable(line), file=sys.stderr)
