"""What training gave a model beyond one right answer to each query, in words."""

from wmprobe.models.checkpoint import Checkpoint


def training_aids(ckpt: Checkpoint) -> list[str]:
    """Sentences that a reader of the model's results should know. Empty for plain training."""
    plan, text = ckpt.config.training, []
    if not plan.from_scratch:
        text.append(
            "It started from wmprobe's pretrained reader, which learnt to search in a gated "
            "curriculum of made-up contexts, and saw no real graph."
        )
    elif plan.curriculum:
        gates = ckpt.gates
        text.append(
            f"It was trained from scratch: its first {plan.curriculum_steps:,} steps were a gated "
            f"curriculum of made-up contexts. Restarts: {(gates.outcome == 'restarted').sum()}."
        )
        if len(late := gates.length[gates.outcome == "late"]):
            lengths = ", ".join(map(str, late))
            text.append(f"It did not pass the curriculum's test in time at length {lengths}.")
    if plan.soft_targets:
        text.append("It had soft targets: every right next node, and not one of them.")
    if plan.share_layers:
        text.append("All its layers but the first share their weights.")
    if plan.tie_names:
        text.append("Its names are tied, so it answers alike once renamed by construction.")
    if plan.hint_weight:
        text.append(
            "It had hints: auxiliary targets for the nodes a few steps ahead and behind. That it "
            "represents those nodes was taught, not found."
        )
    elif text:
        text.append("The only loss was on its own next token.")
    return text
