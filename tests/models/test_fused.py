"""The fused forward against plain TransformerLens, for every config that we accept."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.small import model_configs, random_tokens, random_weights, tiny
from wmprobe.models import adapter
from wmprobe.models.fused import Fused, KeyValueCache
from wmprobe.tasks.stream import Stream
from wmprobe.training.losses import forward_pass

pytestmark = pytest.mark.lens


@settings(max_examples=60)
@given(model_configs(), st.sampled_from([2, 40]))
def test_logits_gradients_and_cached_logits_equal_transformer_lens(config, rows):
    """Among many rows, tokens repeat enough for layer 0 to project each only once."""
    weights, tokens = random_weights(config), random_tokens(rows, 9)
    model = adapter.build_model(weights, config)
    expected = model(tokens)
    for weight in weights.values():
        weight.requires_grad_()
    fused = Fused(weights, config)
    torch.testing.assert_close(fused(tokens), expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(fused(tokens, start=6), expected[:, 6:], atol=1e-4, rtol=1e-4)

    with torch.no_grad():
        cache = KeyValueCache(9)
        pieces = [fused(piece, cache=cache) for piece in tokens.split([4, 1, 3, 1], dim=1)]
    torch.testing.assert_close(torch.cat(pieces, dim=1), expected, atol=1e-4, rtol=1e-4)

    alike = torch.cat([tokens[torch.arange(rows) // 3, :5], tokens[:, 5:]], dim=1)
    for start in (0, 3, 8):
        found = fused.after_shared(alike, start)
        torch.testing.assert_close(found, model(alike)[:, start:], atol=1e-4, rtol=1e-4)

    for logits in (fused(tokens), expected):
        F.cross_entropy(logits.flatten(0, 1), tokens.roll(1).flatten()).backward()
    # With each parameter replaced by its gradient, the views give gradients in our layout.
    for parameter in model.parameters():
        parameter.data.copy_(torch.zeros(()) if parameter.grad is None else parameter.grad)
    for name, gradient in adapter.weights_of(model, config).items():
        if name != "unembed.b_U" or adapter.lens_version() < "4":
            torch.testing.assert_close(weights[name].grad, gradient, atol=1e-4, rtol=1e-3, msg=name)


@pytest.mark.parametrize("kind", ["zero-shot", "in-context", "in-context-named"])
def test_a_padded_shared_batch_has_the_loss_of_its_sequences_alone(kind):
    ckpt = tiny(kind)
    batch, _ = Stream(ckpt.task_data, batch_size=512).batch(0)
    batch = batch.rows(np.arange(0, 512, 100))
    assert (batch.segments < 0).any()
    losses = []
    for tokens, segments, targets in zip(batch.tokens, batch.segments, batch.targets, strict=True):
        for segment in set(segments[segments > 0]):
            alone = (segments == 0) | (segments == segment)
            logits = ckpt.model(torch.from_numpy(tokens[alone])[None])[0]
            each = F.cross_entropy(logits, torch.from_numpy(targets[alone]), reduction="none")
            losses += each[targets[alone] >= 0].tolist()
    for layout in (batch, batch.in_one_row()):
        found = forward_pass(Fused(ckpt.weights, ckpt.config.model), layout).loss
        assert found.item() == pytest.approx(np.mean(losses), abs=1e-5)
