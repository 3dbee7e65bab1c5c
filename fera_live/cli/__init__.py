"""The `fera-live` entry point. Each command imports its dependencies lazily, which keeps `--help` fast."""

import logging
import os
import sys

import typer

from fera_live import __version__
from fera_live.cli import (
    analyze,
    bench,
    box,
    doctor,
    engines,
    evaluate,
    history,
    learn,
    live,
    models,
    recordings,
    review,
    training,
)
from fera_live.cli.output import print_error
from fera_live.cli.url_arguments import redact_url_arguments, reject_misplaced_urls
from fera_live.core.errors import ReportedError
from fera_live.core.log import VERBOSE_VARIABLE, configure_logging, describe_exception, log_event, log_failure
from fera_live.core.system_info import describe_system

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command("demo")(live.run_demo)
app.command("run")(live.run_live)
app.command("history")(history.serve_history)
app.command("box")(box.monitor_box)
app.command("analyze")(analyze.analyze_recordings)
app.command("track")(recordings.track_video)
app.command("moves")(recordings.list_moves)
app.command("learn")(learn.refit_models)
app.command("bench")(bench.run_benchmark)
app.command("doctor")(doctor.run_doctor)
app.add_typer(models.app, name="models")
app.add_typer(review.app, name="review")
app.add_typer(engines.app, name="engines")
app.add_typer(training.train_app, name="train")
training.evaluate_app.command("calls")(evaluate.evaluate_calls)
app.add_typer(training.evaluate_app, name="evaluate")


@app.callback(invoke_without_command=True)
def handle_global_options(
    context: typer.Context,
    version: bool = typer.Option(False, "--version", help="Print the version."),
    verbose: bool = typer.Option(False, "--verbose", help="Print the log, in more detail. Any command takes it."),
) -> None:
    """A live referee's assistant for foil fencing. Start with `fera-live demo`."""
    if version:
        typer.echo(f"fera-live {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())
    elif "--help" not in sys.argv:
        log_event("command: %s; %s", context.invoked_subcommand, describe_system())


def _reopen_closed_streams() -> None:
    """Open the null device for stdout or stderr if it was closed at launch, as it is then None in every process."""
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, "w"))


def _run_command(arguments: list[str]) -> int:
    """Return the exit code: 2 for an expected error, which is printed as one line, and 1 for a failed worker."""
    try:
        reject_misplaced_urls(arguments)
        return app(arguments, prog_name="fera-live", standalone_mode=False) or 0
    except (ReportedError, ChildProcessError) as error:
        print_error(str(error))
        log_event("the command failed: %s", describe_exception(error), level=logging.ERROR)
        return 2 if isinstance(error, ReportedError) else 1
    except typer.TyperException as error:
        print_error(redact_url_arguments(error.format_message(), arguments))
        return 2
    except Exception as error:
        log_failure("the command crashed", error)
        raise


def main() -> None:
    _reopen_closed_streams()
    # Accepted before or after any command's name, without a parameter on each command.
    if "--verbose" in sys.argv:
        sys.argv = [argument for argument in sys.argv if argument != "--verbose"]
        os.environ[VERBOSE_VARIABLE] = "1"
    configure_logging()
    # A file name may contain characters that the encoding of stdout cannot represent.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(_run_command(sys.argv[1:]))
