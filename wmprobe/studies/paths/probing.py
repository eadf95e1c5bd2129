"""The probe cells and claims that Sections 4 and 5 have in common."""

from collections.abc import Iterator

from wmprobe.studies.cell import Cell
from wmprobe.studies.paths.cells import Elsewhere, PlannedModel
from wmprobe.studies.paths.claims import Claim, Measure
from wmprobe.studies.paths.measures import best_probe, probe_lead
from wmprobe.studies.paths.rule import HIGHER, READABLE, UNREADABLE
from wmprobe.studies.paths.settings import IN_CONTEXT, OWN, UNSEEN, ZERO_SHOT

_WHERE = {
    UNSEEN: "on graphs never seen, where the paper probes",
    OWN: "on the graphs trained on, where the paper does not probe",
}


def measured_twice(model: PlannedModel, unseen: Elsewhere, examples: int) -> Iterator[Cell]:
    """A model's training, then its paths and probes on its own graphs and on unseen ones."""
    yield model.training
    for on in (None, unseen):
        yield model.paths(on)
        yield model.probes(examples, on)


def _claims(asked_on: str) -> list[Claim]:
    there = _WHERE[asked_on]

    def beyond(control: str, mode: str) -> list[Measure]:
        columns = ("accuracy", control, "lens")
        return [best_probe(column, mode, asked_on, over=control) for column in columns]

    reader, readers_control, readers_lens = beyond("best_control", IN_CONTEXT)
    recaller, recallers_control, recallers_lens = beyond("blind_control", ZERO_SHOT)
    return [
        Claim(
            f"probe-gap-{asked_on}",
            f"Edge probes do better on the in-context model than on the zero-shot one ({there}).",
            "probe accuracy at the best layer: in-context against zero-shot",
            best_probe("accuracy", IN_CONTEXT, asked_on),
            best_probe("accuracy", ZERO_SHOT, asked_on),
            HIGHER,
            lead=probe_lead(asked_on),
            lens=best_probe("lens", IN_CONTEXT, asked_on),
        ),
        Claim(
            f"in-context-encodes-{asked_on}",
            f"The in-context model's activations encode which nodes are neighbours ({there}).",
            "probe accuracy against its best control, the lens included, where it leads most",
            reader,
            readers_control,
            READABLE,
            [IN_CONTEXT],
            lens=readers_lens,
        ),
        Claim(
            f"zero-shot-blank-{asked_on}",
            f"A linear probe finds no edges in the zero-shot model's activations ({there}).",
            "probe accuracy against its best control other than the lens, where it leads most",
            recaller,
            recallers_control,
            UNREADABLE,
            [ZERO_SHOT],
            lens=recallers_lens,
        ),
    ]


PROBE_CLAIMS = [*_claims(UNSEEN), *_claims(OWN)]
