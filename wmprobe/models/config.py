"""The shape of a model and how it is trained. No torch is imported here."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from wmprobe.errors import UserError, suggestion
from wmprobe.settings import Settings, merged
from wmprobe.tasks.config import MAX_CONTEXT_TOKENS, DataConfig

MAX_PARAMETERS = 2_000_000_000

Seed = Annotated[int, Field(ge=0, lt=2**63)]


class PlainDimensions(Settings):
    """Under ``tie_names``, the least part of each width that belongs to no name."""

    d_model: int = Field(default=32, ge=1)
    d_head: int = Field(default=16, ge=0)
    d_mlp: int = Field(default=48, ge=0)


class ModelConfig(Settings):
    """The ``HookedTransformerConfig`` fields on which every supported TransformerLens agrees."""

    n_layers: int = Field(default=2, ge=1, le=128)
    d_model: int = Field(default=128, ge=1)
    n_heads: int = Field(default=4, ge=1)
    d_head: int | None = Field(default=None, ge=1)
    d_mlp: int | None = Field(default=None, ge=1)
    attn_only: bool = False
    act_fn: Literal["relu", "gelu", "gelu_new", "silu"] = "relu"
    normalization_type: Literal["LN", "LNPre", "RMS", "RMSPre"] | None = "LN"
    eps: float = Field(default=1e-5, gt=0)
    positional_embedding_type: Literal["standard", "rotary", "shortformer"] = "standard"
    rotary_dim: int | None = Field(default=None, ge=2, multiple_of=2)
    rotary_base: int = Field(default=10_000, ge=2)
    rotary_adjacent_pairs: Literal[True] = True
    n_ctx: int | None = Field(default=None, ge=1, le=MAX_CONTEXT_TOKENS)
    """By default the longest sequence."""
    d_vocab: int | None = Field(default=None, ge=1)
    """Set by the graph."""

    @property
    def head_width(self) -> int:
        return self.d_head or self.d_model // self.n_heads

    @property
    def mlp_width(self) -> int:
        return 0 if self.attn_only else self.d_mlp or 4 * self.d_model

    @property
    def rotary_width(self) -> int:
        rotary = self.positional_embedding_type == "rotary"
        return (self.rotary_dim or self.head_width) if rotary else 0

    @property
    def parameters(self) -> int:
        """The entries of all matrices."""
        block = 4 * self.n_heads * self.head_width + 2 * self.mlp_width
        return self.d_model * (self.n_layers * block + 2 * (self.d_vocab or 0))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.d_head is None and self.d_model % self.n_heads:
            raise ValueError(
                f"n_heads ({self.n_heads}) does not divide d_model ({self.d_model}). "
                "Change one of them, or give d_head."
            )
        if self.rotary_width > self.head_width or (self.rotary_width and self.head_width % 2):
            raise ValueError(
                f"Rotary positions need an even head width, at least rotary_dim "
                f"({self.rotary_width}); this model's is {self.head_width}."
            )
        if self.parameters > MAX_PARAMETERS:
            raise ValueError(
                f"The model would have {self.parameters:,} parameters; the limit is "
                f"{MAX_PARAMETERS:,}. Narrow it, or sample fewer nodes."
            )
        return self

    @classmethod
    def _unknown_key(cls, key: str) -> str:
        return f"Unknown or unsupported model key {key!r}.{suggestion(key, cls.model_fields)}"


class VariantConfig(ModelConfig):
    """With parts that both versions of TransformerLens compute, and the fused forward does not.
    Only an imported model has them."""

    act_fn: Literal["relu", "gelu", "gelu_new", "silu", "solu", "solu_ln"] = "relu"  # type: ignore[assignment]
    gated_mlp: bool = False
    final_rms: bool = False
    attn_scores_soft_cap: float = -1.0
    output_logits_soft_cap: float = -1.0

    def simplest(self) -> ModelConfig:
        """A plain config, if this one has no such part."""
        capped = max(self.attn_scores_soft_cap, self.output_logits_soft_cap) > 0
        if capped or self.gated_mlp or self.final_rms or self.act_fn.startswith("solu"):
            return self
        return ModelConfig(**self.model_dump(include=set(ModelConfig.model_fields)))

    @model_validator(mode="after")
    def _check_gate(self) -> Self:
        if self.gated_mlp and self.act_fn == "solu_ln":
            raise ValueError("The versions of TransformerLens differ on gated_mlp with solu_ln.")
        return self


class TrainingConfig(Settings):
    """The optimiser and its schedule."""

    later_fields = frozenset(
        {"plain_dimensions", "share_layers", "soft_targets", "curriculum", "from_scratch"}
        | {"muon_iterations", "any_number_of_names"}
    )

    steps: int = Field(default=2000, ge=0, le=10**9)
    batch_size: int = Field(default=64, ge=1, le=65_536)
    optimizer: Literal["muon", "adamw", "adam"] = "muon"
    learning_rate: float = Field(default=3e-3, gt=0)
    """Adam's. Under Muon it serves the embeddings, biases and norms."""
    muon_learning_rate: float = Field(default=0.01, gt=0)
    muon_iterations: Literal[3, 5] = 5
    """Of the Newton-Schulz method, which orthogonalises Muon's update."""
    weight_decay: float = Field(default=0.0, ge=0)
    schedule: Literal["decay", "constant"] = "decay"
    """``decay`` warms up, holds, and falls linearly to zero over the second half."""
    gradient_clip: float | None = Field(default=1.0, gt=0)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the matrix products. ``auto`` is bfloat16 where the hardware gains by it."""
    hint_weight: float = Field(default=0.0, ge=0)
    """Above 0 in a stored model whose inner layers had targets too. Training refuses it."""
    tie_names: bool = False
    """Train one set of numbers for all names (see ``training.tying``)."""
    plain_dimensions: PlainDimensions = PlainDimensions()
    any_number_of_names: bool = False
    """Tie them so that a name which a prompt does not use leaves no trace."""
    share_layers: bool = False
    """Train one set of numbers for every layer but the first."""
    soft_targets: bool = False
    """The target of a step is uniform over all right next nodes, and not the one that was drawn."""
    curriculum: float = Field(default=0.0, ge=0, le=1)
    """The share of the steps that come first, on made-up contexts (``tasks.curriculum``)."""
    from_scratch: bool = True
    """If not, training starts from the pretrained reader."""
    context_growth: float = Field(default=0.0, ge=0, le=1)
    """The share of the steps over which subgraph contexts grow to their full size."""
    evaluations: int = Field(default=20, ge=1, le=10**6)
    """How many times the losses are recorded."""
    save_every: int = Field(default=200, ge=1)
    """Steps between the states that an interrupted run resumes from."""
    snapshots: int = Field(default=0, ge=0, le=1000)
    """How many earlier sets of weights the checkpoint keeps, closer together at the start."""

    @property
    def curriculum_steps(self) -> int:
        return round(self.curriculum * self.steps)


class Config(Settings):
    """A whole recipe: the ``model``, its ``data`` and its ``training``.

    The manual's page on training lists the keys.

    Args:
        **fields: The sections as mappings, or their keys at the top, as in ``Config(n_layers=4,
            data={"max_length": 3})``. An unknown key is refused by name.
    """

    later_fields = frozenset({"sample_seed", "split_seed", "weights_seed"})

    model: ModelConfig = ModelConfig()
    data: DataConfig = DataConfig()
    training: TrainingConfig = TrainingConfig()
    seed: Seed = 0
    """Of the batches, and of whatever has no seed of its own."""
    sample_seed: Seed | None = None
    """Of the sampled nodes, or of a generated graph."""
    split_seed: Seed | None = None
    """Of the split, the held-out queries and their contexts."""
    weights_seed: Seed | None = None

    def __init__(self, /, **fields: Any) -> None:
        super().__init__(**sectioned(fields))

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A copy with some keys changed.

        Args:
            changes: Keys, at the top or in their sections, and their new values.
        """
        return super().updated(sectioned(changes))

    def seed_of(self, part: Literal["sample", "split", "weights"]) -> int:
        """The seed that a part uses: its own, or else ``seed``.

        Args:
            part: The sampled graph, the split, or the initial weights.
        """
        own: int | None = getattr(self, f"{part}_seed")
        return self.seed if own is None else own

    @model_validator(mode="after")
    def _check(self) -> Self:
        searches = self.data.in_context and self.data.asks_paths
        if self.training.soft_targets and not searches:
            raise ValueError("soft_targets needs a context, and a task that asks for paths.")
        if self.training.curriculum and not searches:
            raise ValueError("A curriculum needs a context, and a task that asks for paths.")
        if not (self.training.from_scratch or self.training.tie_names):
            raise ValueError("The pretrained reader needs tie_names. Set from_scratch to true.")
        return self

    @classmethod
    def _unknown_key(cls, key: str) -> str:
        known = [*cls.model_fields, *_SECTION_OF, "preset"]
        return f"Unknown or unsupported key {key!r}.{suggestion(key, known)}"


def seeds_in(chosen: Mapping[str, Any]) -> Config:
    """A config of nothing but the seeds among a user's choices."""
    return Config(**{key: chosen[key] for key in ("seed", *Config.later_fields) if key in chosen})


_SECTIONS: dict[str, type[Settings]] = {
    "model": ModelConfig,
    "data": DataConfig,
    "training": TrainingConfig,
}
_SECTION_OF = {key: name for name, kind in _SECTIONS.items() for key in kind.model_fields}


def sectioned(fields: Mapping[str, Any]) -> dict[str, Any]:
    """With the keys at the top moved into their sections."""
    result: dict[str, Any] = {}
    for key, value in fields.items():
        section = fields.get(_SECTION_OF.get(key, ""))
        if isinstance(section, Mapping) and key in section:
            raise UserError(f"{key} is set twice: at the top, and under {_SECTION_OF[key]}.")
        value = value.model_dump() if isinstance(value, Settings) else value
        entry = {_SECTION_OF[key]: {key: value}} if key in _SECTION_OF else {key: value}
        result = merged(result, entry)
    return result
