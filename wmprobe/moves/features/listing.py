"""A model of a small world as a model of its graph, for the analyses that need every state."""

import dataclasses

from wmprobe.graphs.source import GraphSource
from wmprobe.models.subject import Subject
from wmprobe.moves.features.examples import game_of


def on_listed_states(subject: Subject) -> Subject:
    """The same model, with the graph of its world's states. Sequences begin at the first node."""
    source = GraphSource((game_of(subject).graph(),)).with_moves()
    listed = dataclasses.replace(subject.task_data, source=source, start=source.nodes[0])
    return subject.asked(listed, {})
