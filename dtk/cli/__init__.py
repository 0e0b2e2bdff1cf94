"""The `dtk` command. Each subcommand is a module with `configure` and `execute`.

Its `MEMORY_ADVICE` names the flags of its own that save memory. `execute` gives its claims on
outputs to `flags.hold`, which keeps them until the command ends.
"""

import argparse
import contextlib
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from tqdm import tqdm

from dtk._version import __version__
from dtk.base.errors import InputError, InputWarning
from dtk.base.terminal import printable

COMMANDS = {
    "encode": "Encode treebanks into a file of vectors, with one row for each tree.",
    "parse": "Parse raw text into a table of trees, keeping the other columns.",
    "search": "Find the sentences of a corpus whose syntax is most like a query's.",
    "find": "List the sentences of a corpus that have a fragment, with its words marked.",
    "compare": "Compare corpora by syntax: their similarity, their diversity, and what marks each.",
    "duplicates": "Find every near-duplicate in a corpus or in code, or the leaks between corpora.",
    "train": "Train a classifier on labelled trees, texts or both.",
    "predict": "Classify trees or texts with a model from `dtk train`.",
    "explain": "Draw heat trees: which parts of a tree made a model's prediction.",
    "senteval": "Score untrained sentence encoders on SentEval's tasks, or on a labelled table.",
    "bench": "Time each method on a treebank, and measure its error against the exact kernel.",
    "info": "Show the versions, the FFTW library, the instruction set and the devices.",
}


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def main(arguments: Sequence[str] | None = None) -> int:
    # Abbreviated flags would break when a later release adds a flag with the same start.
    parser = _ArgumentParser(
        prog="dtk",
        description="Turn parse trees into vectors.",
        epilog="With no data at hand, try `dtk encode --sample`. `dtk COMMAND --help` "
        "lists the flags.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"dtk {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    arguments = sys.argv[1:] if arguments is None else arguments
    chosen = next((argument for argument in arguments if not argument.startswith("-")), None)
    for name, about in COMMANDS.items():
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        if name == chosen:  # no other command's code is loaded
            module = importlib.import_module(f"dtk.cli.{name}")
            module.configure(command)
            command.set_defaults(module=module)
    options = parser.parse_args(arguments)

    with warnings.catch_warnings():
        warnings.simplefilter("always", InputWarning)
        warnings.showwarning = lambda message, *_: _say("note", message)
        try:
            with contextlib.ExitStack() as claims:
                options.hold = claims.enter_context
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
    """Prints one line on standard error, above the progress bar if there is one."""
    line = ": ".join(["dtk", *map(str, parts)]).replace("\n", " ")
    tqdm.write(printable(line), file=sys.stderr)
