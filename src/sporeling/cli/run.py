"""Run a script or a module, with sporeling standing in for `mindspore`."""

from __future__ import annotations

import argparse
import builtins
import functools
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType

from sporeling import compat, set_context
from sporeling.observe.tracebacks import hide_our_frames


def register(parser: argparse.ArgumentParser) -> None:
    parser.usage = "sporeling run [OPTIONS] SCRIPT|-m MODULE [ARGS]"
    parser.add_argument("--device", metavar="D", help="the device to use, whichever the program asks for")
    parser.add_argument("--profile", action="store_true", help="at the end, print where the time went")
    parser.add_argument("--profile-to", metavar="DIR", help="also write the whole tables and a Chrome trace there")
    parser.add_argument("--check-numerics", action="store_true", help="stop at the first NaN or inf, and name its line")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGS]", help="the program to run")
    parser.set_defaults(command=functools.partial(_run, parser))


def _run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    argv = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not argv:
        parser.error("name a script, or a module after -m")
    if not options.is_module and not os.path.isfile(argv[0]):
        parser.error(f"there is no file '{argv[0]}'")
    if options.device is not None:
        os.environ["SPORELING_DEVICE"] = options.device
        try:
            set_context(device_target=options.device)
        except ValueError as error:
            parser.error(str(error))
    set_context(check_numerics=options.check_numerics)
    compat.stand_in_for_mindspore()
    if options.profile or options.profile_to:
        from sporeling.profiler.command import profile_until_exit

        profile_until_exit(options.profile_to)

    sys.argv, sys.excepthook = argv, _report
    sys.modules["__main__"] = ModuleType("__main__")
    vars(sys.modules["__main__"])["__builtins__"] = builtins
    if not sys.flags.safe_path:  # otherwise Python has put no folder of its own choice first
        sys.path[0] = os.getcwd() if options.is_module else str(Path(argv[0]).resolve().parent)
    if options.is_module:
        runpy._run_module_as_main(argv[0])  # type: ignore[attr-defined]  # what `python -m` itself calls
    else:
        _run_script(os.path.abspath(argv[0]))


def _run_script(path: str) -> None:
    """Not `runpy.run_path`, which unregisters the script when its last line ends, though its threads may go on."""
    loader = SourceFileLoader("__main__", path)
    vars(sys.modules["__main__"]).update(__file__=path, __loader__=loader, __cached__=None)
    exec(loader.source_to_code(loader.get_data(path), path), vars(sys.modules["__main__"]))


def _report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """Python's own report, less the frames that lead up to the program, and ours."""
    while traceback is not None and _is_launcher(traceback):
        traceback = traceback.tb_next
    hide_our_frames(error.with_traceback(traceback))
    sys.__excepthook__(kind, error, error.__traceback__)


def _is_launcher(traceback: TracebackType) -> bool:
    names = traceback.tb_frame.f_globals
    return (
        names.get("__name__") in ("runpy", __name__, __package__) or names.get("main") is sys.modules[__package__].main
    )
