"""Resumes the live run of a video file after a kill. `runs.piste` holds the video's key until a run of it ends."""

from fera_live.core.fencing import HALT_S
from fera_live.history.store.bouts import resume_bout
from fera_live.history.store.database import Store

SAME_VIDEO = "piste = (SELECT piste FROM runs WHERE name = ?)"


def resume_video_run(store: Store, run: str, video_key: str) -> str | None:
    """If the video's previous run was killed, make its bout the current bout of `run`, and return that run's name."""
    statement = "SELECT name, links FROM runs WHERE piste = ? ORDER BY rowid DESC"
    previous_run = store.execute(statement, video_key).fetchone()
    if previous_run and (store.pending_directory / previous_run["name"]).exists():
        return None  # it is still running, or not all of its touches are stored yet
    if previous_run and not previous_run["links"]:
        finish_video_runs(store, previous_run["name"])
    killed_run = resume_bout(store, run, video_key)
    if not killed_run:
        store.execute("UPDATE runs SET piste = NULL, links = NULL WHERE piste = ? AND name != ?", video_key, run)
    return killed_run


def get_resume_time(store: Store, run: str) -> float:
    """Return the end of the last halt stored by the killed runs, or 0. Resuming there stores no touch twice."""
    statement = f"""SELECT max(time_s) + ? FROM runs JOIN touches ON run = name
        WHERE {SAME_VIDEO} AND id_in_run NOT GLOB 'mark*'"""
    return store.query_scalar(statement, HALT_S, run) or 0.0


def finish_video_runs(store: Store, run: str) -> None:
    """Clear the video key of `run` and its predecessors, so that the video's next run starts a new bout at time 0."""
    store.execute(f"UPDATE runs SET piste = NULL WHERE {SAME_VIDEO}", run)
