"""Kinds of label, each planted in the embeddings of a random model."""

import numpy as np
import pytest
import torch

from tests.small import random_tokens, random_weights
from wmprobe import cache_activations, probe_model
from wmprobe.errors import UserError
from wmprobe.models.config import ModelConfig
from wmprobe.models.runners import FusedRunner, HookRunner

pytestmark = pytest.mark.lens

CONFIG = ModelConfig(n_layers=1, d_model=24, n_heads=2, n_ctx=8, d_vocab=17)
TOKENS = random_tokens(300, 5) % 6
LAST, BOTH = {"sites": "resid_pre"}, {"sites": "resid_pre", "positions": [[-2, -1]] * 300}


@pytest.fixture(scope="module")
def model():
    return HookRunner(FusedRunner(random_weights(CONFIG), CONFIG).model)


def features(model, **where):
    return cache_activations(model, TOKENS, **where)["resid_pre", 0].flatten(1).numpy()


@pytest.mark.parametrize("classes", ["xy", "zyx"])
def test_directions_name_the_classes_from_raw_activations(model, classes):
    labels = [classes[token % len(classes)] for token in TOKENS[:, -1].tolist()]
    row = probe_model(model, TOKENS, labels, directions=True, **LAST).iloc[0]
    scores = features(model, **LAST) @ row["directions"].T + row["intercepts"]
    chosen = scores.argmax(axis=1) if len(classes) > 2 else (scores[:, 0] > 0).astype(int)
    assert [row["classes"][number] for number in chosen] == labels


def test_rows_of_labels_are_one_label_or_a_pair(model):
    pairs = TOKENS[:, -2:] % 2
    flat = probe_model(model, TOKENS, pairs[:, 1], **BOTH)
    assert flat.equals(probe_model(model, TOKENS, pairs[:, 1:], **BOTH))
    joint = probe_model(model, TOKENS, pairs, directions=True, **BOTH).iloc[0]
    assert joint["accuracy"] == 1 and joint["current_token"] < 0.7
    assert sorted(joint["classes"]) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    with pytest.raises(UserError, match=r"shape \(300, 2, 1\)"):
        probe_model(model, TOKENS, pairs[..., None])
    board = pairs[:, [0, 1, 0, 1, 0, 1, 0, 1, 0]]
    for labels in (board, board.tolist(), list(map(tuple, board.tolist()))):
        with pytest.raises(UserError, match=r"shape \(300, 9\).*each column"):
            probe_model(model, TOKENS, labels)


def test_sets_are_named_whole(model):
    sets = [{f"n{token}", f"n{(token + 2) % 6}"} for token in TOKENS[:, -1].tolist()]
    row = probe_model(model, TOKENS, sets, **LAST).iloc[0]
    assert row["accuracy"] == 1 and row["shuffled"] < 0.5
    with pytest.raises(UserError, match="none may be empty"):
        probe_model(model, TOKENS, [set(), *sets[1:]])


def test_only_a_bilinear_probe_reads_whether_two_tokens_go_together(model):
    same = (TOKENS[:, -2] % 2 == TOKENS[:, -1] % 2).numpy()
    assert probe_model(model, TOKENS, same, **BOTH)["accuracy"][0] < 0.7
    row = probe_model(model, TOKENS, same, kind="bilinear", directions=True, **BOTH).iloc[0]
    halves = np.split(features(model, **BOTH), 2, axis=1)
    left, right = (np.pad(half, ((0, 0), (0, 1)), constant_values=1) for half in halves)
    second = ((left @ row["directions"]) * right).sum(axis=1) > 0
    assert row["accuracy"] == 1 and (np.array(row["classes"])[second * 1] == same).all()


def test_numbers_need_a_regression_and_it_explains_what_was_planted(model):
    signal = TOKENS[:, -1].double()
    noise = torch.randn(300, generator=torch.Generator().manual_seed(0)) * signal.std()
    with pytest.raises(UserError, match="kind='regression'"):
        probe_model(model, TOKENS, signal + noise)
    row = probe_model(model, TOKENS, signal + noise, kind="regression", **LAST).iloc[0]
    assert row["ci_low"] < 0.5 < row["ci_high"] < 0.7 and row["shuffled"] < 0.05
    assert row["current_token"] == pytest.approx(row["r2"], abs=0.02)
    exact = probe_model(model, TOKENS, TOKENS[:, -2:], kind="regression", directions=True, **BOTH)
    guessed = features(model, **BOTH) @ exact["directions"][0].T + exact["intercepts"][0]
    np.testing.assert_allclose(guessed, TOKENS[:, -2:], atol=0.01)
