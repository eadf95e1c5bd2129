"""Time wmprobe beside what a competent user would write today, and check that the two agree.

Both sides get the same weights, batch and threads, and take turns. With ``--other-lens`` every
row is also run under a second TransformerLens, and the faster peer is the one that counts.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import speed_analysis
import speed_patching
import speed_pretrained
import speed_probing
import speed_recovery
import speed_training
import torch
import typer
from speed_race import Race, UnavailableError

from wmprobe.cli.output import Json, emit, say
from wmprobe.models.adapter import lens_version
from wmprobe.models.devices import keep_freed_memory
from wmprobe.models.products import choose_linear

Clock = Callable[[], float]

_PARTS = (speed_training, speed_analysis, speed_patching, speed_probing, speed_pretrained)
RACES: dict[str, Callable[[float], Race]] = {
    name: race for module in (*_PARTS, speed_recovery) for name, race in module.RACES.items()
}
WITHOUT_LENS = (
    "train_minimal_gpt",
    "train_full_loss",
    "train_compiled",
    "train_autocast",
    "decode_cached",
    "probe",
    "recover",
    "qa_prefill",
    "qa_prefill_cached",
)


def seconds(call: Callable[[], Any], clock: Clock) -> tuple[float, Any]:
    start = clock()
    result = call()
    return clock() - start, result


def peak_flops(clock: Clock, size: int = 1536) -> float:
    """The best of some large float32 products, by PyTorch's default and by oneDNN. A cold process
    would measure too low."""
    matrix = torch.randn(size, size)
    calls = [partial(choose_linear(onednn), matrix, matrix, None) for onednn in (False, True)]
    return 2 * size**3 / min(seconds(call, clock)[0] for call in calls * 6)


def measure(race: Race, *, budget: float, clock: Clock = time.perf_counter) -> dict[str, Any]:
    """Take turns until the budget is spent. The first turn is checked, and counts only if alone."""
    ours: list[float] = []
    peer: list[float] = []
    for _ in range(race.warming_turns):
        race.check(race.ours(), race.peer())
    while len(ours) < race.checked_turns or sum(ours + peer) < budget:
        our_time, our_result = seconds(race.ours, clock)
        peer_time, peer_result = seconds(race.peer, clock)
        if len(ours) < race.checked_turns:
            race.check(our_result, peer_result)
        ours.append(our_time)
        peer.append(peer_time)
    ours, peer = ours[1:] or ours, peer[1:] or peer
    ours_s, peer_s = statistics.median(ours), statistics.median(peer)
    ratios = pd.Series(peer) / pd.Series(ours)
    return {
        "work": race.work,
        "ours_s": ours_s,
        "peer_s": peer_s,
        "ratio": peer_s / ours_s,
        "ratio_low": ratios.quantile(0.1),
        "ratio_high": ratios.quantile(0.9),
        "turns": len(ours),
        "gflops": race.flops and race.flops / ours_s / 1e9,
        "data_share": race.data_seconds and race.data_seconds / ours_s,
    }


def row(name: str, *, scale: float, budget: float, clock: Clock) -> dict[str, Any]:
    """A row that cannot run here has no figures, and the reason under ``skipped``."""
    version = None if name in WITHOUT_LENS else lens_version()
    try:
        found = measure(RACES[name](scale), budget=budget, clock=clock) | {"skipped": None}
        say(f"{name}: {found['ratio']:.2f}x")
    except UnavailableError as reason:
        found = {"ratio": None, "gflops": None, "skipped": str(reason)}
        say(f"{name} is skipped: {reason}.")
    return {"name": name, **found, "lens": version, "threads": torch.get_num_threads()}


def against_strongest(table: pd.DataFrame) -> pd.DataFrame:
    """For each name, the record with the lowest ratio; a skipped one only if there is no other."""
    ratios = table["ratio"].astype(float).fillna(float("inf"))
    return table.loc[ratios.groupby(table["name"], sort=False).idxmin()]


def under_other_lens(folder: Path, names: list[str], options: list[str]) -> list[dict[str, Any]]:
    command = [sys.executable, __file__, "--json", "--only", ",".join(names), *options]
    paths = filter(None, [str(folder.resolve()), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def main(
    only: Annotated[str, typer.Option(help="Rows to run, with commas between.")] = ",".join(RACES),
    other_lens: Annotated[
        Path | None,
        typer.Option(exists=True, help="A folder that another TransformerLens is installed in."),
    ] = None,
    scale: Annotated[float, typer.Option(min=0, help="Shrinks the work, for a quick check.")] = 1.0,
    budget: Annotated[float, typer.Option(help="Seconds of turns for each row.")] = 15.0,
    cpu_time: Annotated[
        bool, typer.Option("--cpu-time", help="One thread, by CPU time: for a shared machine.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Time wmprobe beside TransformerLens, a minimal GPT, scikit-learn and Hugging Face."""
    names = only.split(",")
    if unknown := [name for name in names if name not in RACES]:
        raise typer.BadParameter(f"no row {unknown[0]!r}. Choose from: {', '.join(RACES)}.")
    warnings.simplefilter("ignore", DeprecationWarning)
    keep_freed_memory()  # For both sides alike.
    clock, options = time.perf_counter, [f"--scale={scale}", f"--budget={budget}"]
    if cpu_time:
        torch.set_num_threads(1)
        clock, options = time.process_time, [*options, "--cpu-time"]
    with contextlib.redirect_stdout(sys.stderr):
        records = [row(name, scale=scale, budget=budget, clock=clock) for name in names]
    if other_lens and (again := [name for name in names if name not in WITHOUT_LENS]):
        records += under_other_lens(other_lens, again, options)
    table = pd.DataFrame(records).assign(peak_gflops=peak_flops(clock) / 1e9)
    table["peak_share"] = table["gflops"].astype(float) / table["peak_gflops"]
    emit(against_strongest(table), as_json=as_json)
    if len(same := table[table["name"].isin(speed_training.SAME_STEP)].dropna(subset="ratio")) > 1:
        say(f"The strongest minimal GPT is that of {same['name'][same['ratio'].idxmin()]}.")


if __name__ == "__main__":
    typer.run(main)
