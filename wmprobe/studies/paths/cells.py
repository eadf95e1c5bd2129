"""A model as cells: the one that trains it, and those that measure it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from wmprobe.errors import UserError
from wmprobe.graphs.source import GraphSource
from wmprobe.models.config import Config
from wmprobe.studies.cell import Cell, CellResult, Job, Tables
from wmprobe.studies.paths import cost, jobs
from wmprobe.studies.paths.settings import OWN, SYNTHETIC, PathSettings
from wmprobe.tasks.rules import RULES
from wmprobe.training.recipes import plan


@dataclass(frozen=True)
class Elsewhere:
    """Graphs that a model was not trained on, and how they get its names (``Checkpoint.on``)."""

    label: str
    source: GraphSource
    align: str


@dataclass(frozen=True)
class PlannedModel:
    """A planned model. Studies that plan the same config on the same graph share ``training``."""

    config: Config
    source: GraphSource
    training: Cell

    def paths(self, on: Elsewhere | None = None) -> Cell:
        """Reconstruction, on the model's own held-out queries or on other graphs."""
        return self._measure(jobs.ask_paths, on, {}, cost.paths_seconds(self.config, self.source))

    def probes(self, examples: int, on: Elsewhere | None = None) -> Cell:
        """The edge probe, sampled as the model's protocol says."""
        protocol = self.training.labels["protocol"]
        config = {"protocol": protocol, "examples": examples}
        seconds = cost.probe_seconds(self.config, self.source, examples, protocol)
        return self._measure(jobs.probe_edges, on, config, seconds)

    def _measure(
        self,
        run: Callable[[Job], Tables],
        on: Elsewhere | None,
        config: Mapping[str, Any],
        seconds: float,
    ) -> Cell:
        device = self.training.options["device"]
        return Cell(
            run,
            config={**config, **({"align": on.align} if on else {})},
            seed=self.training.seed,
            inputs={"trained_on": self.source.fingerprint}
            | ({"graph": on.source.fingerprint} if on else {}),
            needs={"model": self.training},
            labels={**self.training.labels, "asked_on": on.label if on else OWN},
            options={"device": device} | ({"graph": on.source.to_json()} if on else {}),
            seconds=seconds,
        )


def plan_model(
    settings: PathSettings,
    source: GraphSource,
    *,
    protocol: str,
    mode: str,
    seed: int,
    nodes: int,
    graph: str = SYNTHETIC,
    member: int = 0,
) -> PlannedModel:
    """Synthetic graphs are listed whole in a context, real ones by a subgraph.

    ``member`` tells apart the zero-shot models of one set of graphs.
    """
    chosen = settings.choices(protocol, mode, seed, full=graph == SYNTHETIC)
    try:
        config = _unpacked(plan(source, mode, chosen)[0])
    except UserError as error:
        raise UserError(
            f"The {protocol} {mode} model on {graph} ({nodes} nodes, seed {seed}): {error}"
        ) from error
    labels = {"protocol": protocol, "mode": mode, "graph": graph, "nodes": nodes, "seed": seed}
    training = Cell(
        jobs.train_model,
        config=config.model_dump(mode="json"),
        seed=seed,
        inputs={"graph": source.fingerprint},
        labels={**labels, "member": member},
        options={"graph": source.to_json(), "device": settings.device},
        seconds=cost.training_seconds(config),
    )
    return PlannedModel(config, source, training)


def _unpacked(config: Config) -> Config:
    """The paper cuts a subgraph for each query, where a recipe may have several queries share one.

    The batch grows to hold as many queries as the recipe's.
    """
    if config.data.context != "paper":
        return config
    rows = config.training.batch_size * config.data.queries_per_sequence
    return config.updated({"queries_per_sequence": 1, "batch_size": rows})


def outdated(cell: Cell, result: CellResult) -> bool:
    """Whether a stored cell set its accuracy against fewer rules than there are."""
    needed = {f"rule_{rule}" for rule in RULES}
    return cell.run is jobs.ask_paths and not needed <= set(result.tables["paths"].columns)
