"""`learn`: refits the models to the referees' stored decisions."""

from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from fera_live.cli import options
from fera_live.cli.output import create_progress, format_shadow_report, print_result, print_status
from fera_live.core.errors import InputError

if TYPE_CHECKING:
    from fera_live.learning.feedback.comparison import AdoptionResult
    from fera_live.learning.feedback.priority import LearningCurvePoint


def refit_models(
    store: options.StoreOption = None,
    weapon: options.WeaponOption = "foil",
    models: options.Models = None,
    reviewer: Annotated[bool, typer.Option(help="Also train the reviewer, where its extra is installed.")] = True,
    backbone: options.Backbone = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the models from before the last adoption.")] = False,
    as_json: options.Json = False,
) -> None:
    """Learn from the referees' decisions. A new model is used only if it does better on held-out bouts."""
    from fera_live.core.huggingface import has_transformers
    from fera_live.history.store.database import DATABASE_FILE, Store
    from fera_live.history.store.model_registry import ModelRegistry

    store_directory = options.get_store_directory(store)
    registry = ModelRegistry(store_directory, weapon)
    if undo:
        reverted_paths = registry.undo_adoption()
        if not reverted_paths:
            raise InputError(
                f"{store_directory}: nothing has been learnt there for {weapon}, so there is nothing to undo"
            )
        print_status(f"Undone, from the next start. Set aside: {', '.join(map(str, reverted_paths))}")
        return
    from fera_live.history.store.recovery.rebuild import check_store

    check_store(store_directory)
    if not (store_directory / DATABASE_FILE).is_file():
        raise InputError(f"{store_directory}: holds no history. Decide some touches in `fera-live run` first")
    from fera_live.analysis.model_selection.paths import load_shipped_priority_params, resolve_move_model
    from fera_live.history.store.queries import compute_shadow_agreement
    from fera_live.learning.feedback.decisions import list_reviewer_exclusions, read_decided_touches
    from fera_live.learning.feedback.exclusions import Exclusion, encode_exclusions, format_exclusions
    from fera_live.learning.feedback.priority import build_feature_batch, compute_learning_curve, refit_priority_model

    exclusions: list[Exclusion] = []
    exclusions_by_key: dict[str, object] = {}
    with Store(store_directory) as database:
        touches = read_decided_touches(database, weapon, exclusions.append)
        shadow = compute_shadow_agreement(database, weapon)
    print_text = (lambda _: None) if as_json else print_result

    def report_exclusions(key: str, heading: str, exclusions: list[Exclusion]) -> None:
        exclusions_by_key[key] = encode_exclusions(exclusions)
        if exclusions:
            with Store(store_directory) as database:
                print_text("\n".join(["", f"{heading}: {len(exclusions)}", *format_exclusions(database, exclusions)]))

    with create_progress() as progress:
        tracked_touches = progress.track(touches, description="Reading touches")
        features = build_feature_batch(tracked_touches, weapon, resolve_move_model(models), exclusions.append)
        counts = {"touches": len(features.groups), "bouts": len(set(features.groups.tolist()))}
        print_text("Decided two-lamp touches with both fencers seen: {touches}, in {bouts} bouts".format(**counts))
        if shadow.touches:
            print_text(format_shadow_report(shadow))
        report_exclusions("left_out", "Two-lamp touches left out", exclusions)
        shipped_params = load_shipped_priority_params()
        curve = compute_learning_curve(features, shipped_params)
        outcomes = {"weighing": refit_priority_model(features, registry, shipped_params)}
        print_text(
            "\n".join([*_format_learning_curve(curve), *_format_outcome("weighing of calls", outcomes["weighing"])])
        )
        if reviewer and has_transformers():
            from fera_live.learning.feedback.reviewer import refit_reviewer

            report_exclusions("reviewer_left_out", "Also left out for the reviewer", list_reviewer_exclusions(touches))
            incidents = [touch.incident for touch in touches if touch.incident]
            outcomes["reviewer"] = refit_reviewer(
                incidents, registry, options.build_preset("small", backbone), progress.track
            )
            print_text("\n".join(_format_outcome("reviewer", outcomes["reviewer"])))
    if as_json:
        report = {**counts, **exclusions_by_key, "shadow": shadow, "curve": curve, **outcomes}
        print_result(msgspec.json.encode(report).decode())
    if any(outcome.adopted for outcome in outcomes.values()):
        print_status("It is used from the next start. `fera-live learn --undo` goes back.")


def _format_learning_curve(curve: list[LearningCurvePoint]) -> list[str]:
    header = [
        "",
        "On the latest bouts, after learning from the earliest touches:",
        "touches  log loss  the lean is right",
    ]
    rows = [f"{point.touch_count:7}{point.scores.log_loss:10.3f}  {point.scores.accuracy}" for point in curve]
    return header + rows if rows else []


def _format_outcome(model: str, outcome: AdoptionResult) -> list[str]:
    labelled_scores = (("old", outcome.old), ("new", outcome.new))
    return [
        "",
        f"A new {model} is {'adopted' if outcome.adopted else 'not adopted'}: {outcome.reason}.",
        *(
            f"  {label}, on held-out bouts: log loss {scores.log_loss:.3f}, right {scores.accuracy}"
            for label, scores in labelled_scores
            if scores
        ),
    ]
