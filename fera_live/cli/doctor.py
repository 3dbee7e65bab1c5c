"""`doctor`: checks this machine, and writes a report to attach to a bug."""

from pathlib import Path
from typing import Annotated

import typer

from fera_live.cli import options
from fera_live.cli.output import print_result, print_status
from fera_live.core.errors import InputError, ReportedError

LOG_LINE_COUNT = 2000


def run_doctor(
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="The report.", show_default="fera-live-report-DATE-TIME.txt"
        ),
    ] = None,
    store: options.StoreOption = None,
) -> None:
    """Check this machine, and write a report for a bug. It holds no token, password or name."""
    from datetime import datetime

    from fera_live.core.files import create_new_file
    from fera_live.core.log import describe_exception, read_log_lines
    from fera_live.runtime.diagnostics import list_checks

    report_path = output or Path(f"fera-live-report-{datetime.now():%Y%m%d-%H%M%S}.txt")
    if report_path.exists():
        raise InputError(f"{report_path}: already exists")
    report_lines: list[str] = []
    has_failure = False
    with create_new_file(report_path) as report:
        for name, run_check in list_checks(options.get_store_directory(store)).items():
            try:
                status, detail = run_check()
                report_detail = detail
            except Exception as error:  # a broken library can raise anything, and the other checks must still run
                status = "FAILED"
                detail = str(error) if isinstance(error, ReportedError) else f"{type(error).__name__}: {error}"
                report_detail = describe_exception(error)
            has_failure |= status == "FAILED"
            print_result(f"{status:8}{name:14}{detail}")
            report_lines.append(f"{status:8}{name:14}{report_detail}")
        report_lines += ["", "Log:", *read_log_lines(LOG_LINE_COUNT)]
        report.write("".join(f"{line}\n" for line in report_lines).encode())
    print_status(f"The report is {report_path}")
    if has_failure:
        raise typer.Exit(1)
