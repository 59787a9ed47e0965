"""The `tfstvae` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import gc
import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

from tfstvae import __version__

COMMANDS = {
    "demo": "simulate a city's mobile traffic, fit it and answer a capacity question",
    "inspect": "say how a data file was understood",
    "fit": "fit a model and save it",
    "forecast": "forecast the steps after a file's last row",
    "backtest": "compare models on the end of a file",
    "search": "choose a model's settings by cross-validation",
    "export": "write a model's next version for TF-Serving",
    "serve": "serve an export over gRPC",
    "bma": "average the members of an ensemble",
    "models": "list the models and trained presets",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(100_000)  # Tracing makes many objects, and each collection walks all of TensorFlow.
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog="tfstvae", description="Calibrated joint forecasts for sites over time.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:  # Only the chosen command is imported.
            module = importlib.import_module(f"tfstvae.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    try:
        args.run(args)
    except (ValueError, OSError) as error:
        print(f"tfstvae {args.command}: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"tfstvae {args.command}: interrupted", file=sys.stderr)
        return 130
    return 0
