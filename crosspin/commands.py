"""What each command does. Each imports only what it needs, and returns the exit status."""

import importlib
import json
import shlex
import sys
from argparse import Namespace
from collections import Counter
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from crosspin.bundled import EXAMPLES, INSTALLED
from crosspin.data.cases import read_cases
from crosspin.export import check_destination, export
from crosspin.hints import Hints

if TYPE_CHECKING:
    from crosspin.locator import Locator


def _locator(options: Namespace) -> "Locator":
    from crosspin.locator import Locator

    return Locator(
        options.backend,
        options.checkpoint,
        options.device,
        steps=options.steps,
        sigma=options.sigma,
        outlines=not options.no_outlines,
    )


def _show(values: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(values))
        return
    width = max(map(len, values))
    # One write, so that a reader that stops early, such as `head`, does not break the pipe.
    sys.stdout.write("".join(f"{name:{width}}  {value}\n" for name, value in values.items() if value not in (None, "")))


def serve(options: Namespace) -> int:
    """Open the page."""
    page = importlib.import_module("crosspin.app" if INSTALLED else "app")
    page.launch(page.build_page(_locator(options)), options.host, options.port)
    return 0


def locate(options: Namespace) -> int:
    """Find the object at one click."""
    from crosspin.progress import terminal_progress

    if options.out:
        check_destination(options.out, [options.photo, options.reference])
    locator, hints = _locator(options), {hint.name: getattr(options, hint.name) for hint in fields(Hints)}
    with terminal_progress() as progress:
        location = locator.locate(options.photo, options.click, options.reference, progress=progress, **hints)
    if options.out:
        export(location, options.out)
    _show(location.to_dict() | ({} if options.json else {"model": locator.describe(location.found_by)}), options.json)
    return 0


def batch(options: Namespace) -> int:
    """Find the object of every row of a CSV."""
    cases = read_cases(options.cases)
    check_destination(options.out, {options.cases, *(file for case in cases for file in (case.photo, case.reference))})
    from crosspin.batch import run_batch
    from crosspin.cache import content_key

    locator = _locator(options)
    settings = (
        locator.backend,
        options.checkpoint and content_key(options.checkpoint),
        options.steps,
        options.sigma,
        options.no_outlines,
    )
    results = run_batch(locator, cases, options.out, settings)
    for result in results:
        if result.status == "error":
            print(f"crosspin: case {result.id}: {result.message}", file=sys.stderr)
    statuses = Counter(result.status for result in results)
    print(f"{options.out}: " + ", ".join(f"{count} {status}" for status, count in statuses.items()))
    return 1 if statuses["error"] else 0


def evaluate(options: Namespace) -> int:
    """Score a backend on cases with known answers."""
    from crosspin.data.cvogl import read_cvogl
    from crosspin.evaluation import metrics, run

    cases = read_cvogl(options.cases, options.split) if options.cases.is_dir() else read_cases(options.cases)
    locator = _locator(options)
    outcomes = run.evaluate(locator, cases)
    failed = [outcome.location for outcome in outcomes if outcome.location.status == "error"]
    for location in failed:
        print(f"crosspin: case {location.id} counts as a miss: {location.message}", file=sys.stderr)
    _show({"backend": locator.backend, **metrics.summarise(outcomes)}, options.json)
    return 1 if failed else 0


def info(options: Namespace) -> int:
    """Say what is understood of a photo or a reference."""
    from crosspin.geo.info import describe

    hints = Hints(crs=options.crs, bounds=options.bounds)
    _show(describe(options.file, options.pixel, hints.crs, hints.bounds), options.json)
    return 0


def train(options: Namespace) -> int:
    """Train bundled-configuration weights on views rendered from orthophotos."""
    from crosspin.data.imagery import load_sources
    from crosspin.nets.device import choose_device
    from crosspin.training.loop import Trainer
    from crosspin.training.recipe import RECIPES, VALIDATION_SCENES
    from crosspin.training.samples import AlignedPairs, cache_scenes

    sources = load_sources(options.imagery, options.sources)
    recipe, device = RECIPES[options.network], choose_device(options.device)
    recipe = replace(recipe, steps=options.iterations or recipe.steps)
    trainer = Trainer(options.network, recipe, options.out, device, options.init)
    held_out, cache = min(options.scenes, VALIDATION_SCENES), options.cache or options.out / "features"
    if options.network == "refiner":
        trainer.run(
            AlignedPairs(sources["train"], 100 * options.scenes), AlignedPairs(sources["validation"], 3 * held_out)
        )
    else:
        validation = cache_scenes(sources["validation"], held_out, cache, device)
        trainer.run(cache_scenes(sources["train"], options.scenes, cache, device), validation)
    print(f"The best weights are in {trainer.best_file}")
    return 0


def calibrate(options: Namespace) -> int:
    """Fit a checkpoint's confidence and radius on views of places that training leaves out."""
    from crosspin.data.imagery import load_sources
    from crosspin.evaluation.calibrate import calibrate

    sources = load_sources(options.imagery, options.sources)["validation"]
    print(json.dumps(vars(calibrate(options.checkpoint, sources, options.scenes, options.device))))
    return 0


def examples(options: Namespace) -> int:
    """Show a command for each example, or draw a new one."""
    if options.draw:
        from crosspin.data.example import draw_example

        draw_example(options.draw, options.seed)
    for listing in [options.draw / "cases.csv"] if options.draw else sorted(EXAMPLES.glob("*/cases.csv")):
        case = read_cases(listing)[0]
        click = "{:g},{:g}".format(*case.click)
        print(shlex.join(["crosspin", "locate", str(case.photo), str(case.reference), "--click", click]))
    return 0
