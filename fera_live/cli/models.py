"""`models fetch`: downloads the detector and the pose models."""

from typing import Annotated, Literal

import typer

from fera_live.cli.output import print_status

app = typer.Typer(help="The detector and the pose model.")


@app.command("fetch")
def download_models(
    size: Annotated[
        Literal["t", "s", "m"] | None,
        typer.Option(help="Keep only this RTMPose: t is fastest, m most exact.", show_default="all three"),
    ] = None,
) -> None:
    """Download the official models, so that later runs need no network."""
    from fera_live.analysis.model_selection.download import POSE_ARCHIVES, fetch_models
    from fera_live.core.files import get_cache_directory

    fetch_models(get_cache_directory("models"), [size] if size else list(POSE_ARCHIVES))
    print_status(f"The models are checked and saved in {get_cache_directory('models')}")
