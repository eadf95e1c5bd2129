"""Causal tests of GraphICL's linear account, on any reader.

The account: the output after demonstrations is that without them, plus a vector for the answer of
each demonstration times its relevance, the product of its question's vector and the query's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import pandas as pd

from wmprobe.activity import counted
from wmprobe.graphqa.episodes import OTHER_GRAPH, Episode, Reader, Readings
from wmprobe.graphqa.mechanism.association import within_query
from wmprobe.graphqa.question import Question, answer_text

UPDATES = ("predicted", "equal_weights")
_FOLDS = 10


@dataclass(frozen=True)
class _Seen:
    """One episode. ``change`` is what the demonstrations do to the final stream of each query.
    ``pull`` is ``[query, demonstration]``, and ``relevance`` has that for each layer."""

    episode: Episode
    effects: pd.DataFrame
    change: np.ndarray
    relevance: np.ndarray
    pull: np.ndarray

    @property
    def answers(self) -> list[bool]:
        return [bool(shown.truth) for shown in self.episode.demonstrations[OTHER_GRAPH]]


def examine_account(reader: Reader, episodes: Sequence[Episode]) -> dict[str, pd.DataFrame]:
    """``effects`` has a row a query, and ``pulls`` a row a query and demonstration.

    The columns of ``effects`` are log-odds of Yes: ``alone``; with the demonstrations ``together``;
    ``summed``, which adds the effect of each demonstration shown singly; and with no demonstrations
    but an update added to the final stream. That is the account's (``predicted``), or the account's
    with every relevance alike (``equal_weights``).

    ``pull`` is how far stating a demonstration's answer, and not the opposite, draws the model to
    that answer. ``relevance`` is the cosine of the states of the two questions, each asked alone.
    Its ``layer`` is the one where it best follows pull in the first quarter of the episodes, which
    ``pulls`` leaves out.
    """
    seen = [_observe(reader, episode) for episode in counted(episodes, "episode")]
    choosing = ceil(len(seen) / 4)
    layers = range(len(seen[0].relevance))
    layer = max(layers, key=lambda layer: _agreement(_pulls(seen[:choosing], layer)))
    changes, votes = [own.change for own in seen], [_votes(own, layer) for own in seen]
    updates = _fitted(votes, changes), _fitted([own[:, :2] for own in votes], changes)
    effects = []
    for own, *added in zip(seen, *updates, strict=True):
        alone = [(query, ()) for query in own.episode.queries]
        steered = reader.read(alone * len(added), np.concatenate(added)).log_odds
        columns = zip(UPDATES, steered.reshape(len(added), -1), strict=True)
        effects.append(own.effects.assign(**dict(columns)))
    return {
        "effects": pd.concat(effects, ignore_index=True),
        "pulls": _pulls(seen[choosing:], layer),
    }


def beyond_place_and_answer(pulls: pd.DataFrame) -> pd.DataFrame:
    """With the columns by which ``relate_within_query`` removes the query, place and answer."""
    return pulls.assign(
        id=pulls.groupby(["episode", "query"]).ngroup(),
        place=pulls.groupby(["place", "answer"]).ngroup(),
        graph=pulls.episode,
    )


def _agreement(pulls: pd.DataFrame) -> float:
    relevance, pull = within_query(beyond_place_and_answer(pulls), "pull").T
    return float(relevance @ pull / (np.linalg.norm(relevance) or 1))


def _pulls(seen: Sequence[_Seen], layer: int) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "episode": own.episode.number,
            "query": query,
            "place": place,
            "answer": answer_text(own.answers[place]),
            "layer": layer,
            "relevance": own.relevance[layer, query, place],
            "pull": pull,
        }
        for own in seen
        for (query, place), pull in np.ndenumerate(own.pull)
    )


def _observe(reader: Reader, episode: Episode) -> _Seen:
    shown = list(episode.demonstrations[OTHER_GRAPH])

    def after(demonstrations: Sequence[Question]) -> Readings:
        return reader.read([(query, demonstrations) for query in episode.queries])

    alone, asked = after(()), reader.read([(question, ()) for question in shown]).states
    singly = sum(after([one]).log_odds - alone.log_odds for one in reversed(shown))
    together, pull = after(shown), np.empty((len(episode.queries), len(shown)))
    # From the last to the first, so that each prompt begins as the one before it did.
    for place, one in reversed(list(enumerate(shown))):
        flipped = after([*shown[:place], replace(one, truth=not one.truth), *shown[place + 1 :]])
        pull[:, place] = (together.log_odds - flipped.log_odds) * (1 if one.truth else -1)
    effects = {"alone": alone.log_odds, "together": together.log_odds}
    return _Seen(
        episode,
        episode.rows().assign(**effects, summed=alone.log_odds + singly),
        together.states[:, -1] - alone.states[:, -1],
        np.einsum("qld,sld->lqs", _unit(alone.states), _unit(asked)),
        pull,
    )


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors.astype(float), axis=-1, keepdims=True)


def _votes(seen: _Seen, layer: int) -> np.ndarray:
    """``[query, 4]``: the number of demonstrations that say No and Yes, and their relevance.

    With the numbers beside it, the relevance may have any offset, as it has where all states share
    a large component.
    """
    says, relevance = np.eye(2)[np.array(seen.answers, dtype=int)], seen.relevance[layer]
    return np.hstack([np.ones_like(relevance) @ says, relevance @ says])


def _fitted(votes: Sequence[np.ndarray], changes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each episode's update, from answer vectors fitted to other episodes by least squares.

    One fit serves all tasks: a vector for each would tell the model its task.
    """
    folds = np.arange(len(votes)) % _FOLDS
    fold_of_row = np.repeat(folds, [len(own) for own in votes])
    inputs, targets = np.concatenate(votes), np.concatenate(changes)
    vectors = {
        fold: np.linalg.lstsq(inputs[fold_of_row != fold], targets[fold_of_row != fold])[0]
        for fold in set(folds)
    }
    return [own @ vectors[fold] for own, fold in zip(votes, folds, strict=True)]
