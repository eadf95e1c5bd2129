"""A cell's expected seconds on one core, from its planned config.

The rates are fitted to training steps of 28 configs, from 150 thousand to 30 million parameters,
on one core of an AMD EPYC with AVX2. All but one are matched to within a quarter.
"""

from wmprobe.graphs.source import GraphSource
from wmprobe.interp.linear_probe import FOLDS
from wmprobe.models.config import Config
from wmprobe.tasks.formats.vocabulary import prompt_size

_STEP = 3.5e-3
_TOKEN_AND_PARAMETER = 9.7e-11
_TOKEN_PAIR_AND_WIDTH = 2.9e-10
_ADAM_PARAMETER = 1.6e-9
_MUON_PARAMETER_AND_WIDTH = 5.2e-11
_FORWARD_SHARE = 0.4
_GRADED_QUERY = 1e-3
_FITTED_NUMBER = 1.2e-7
_CELL = 0.5


def step_seconds(config: Config) -> float:
    """One update."""
    model, data, training = config.model, config.data, config.training
    row = _prompt(config) - 3 + data.queries_per_sequence * (5.5 + data.max_length / 2)
    seconds = _STEP + training.batch_size * _row_seconds(config, row)
    seconds += _ADAM_PARAMETER * model.parameters
    if training.optimizer == "muon":
        matrices = model.parameters - 2 * model.d_model * (model.d_vocab or 0)
        seconds += _MUON_PARAMETER_AND_WIDTH * matrices * model.d_model * training.muon_iterations
    return seconds


def training_seconds(config: Config) -> float:
    """The updates, and a validation pass at each record and each save."""
    training = config.training
    passes = min(training.steps, training.evaluations + training.steps // training.save_every)
    return _CELL + training.steps * step_seconds(config) + passes * 256 * _answer_seconds(config)


def paths_seconds(config: Config, source: GraphSource) -> float:
    """A subgraph context is asked twice, the second time rewired."""
    data = config.data
    queries = min(data.max_length * data.held_out_queries, 5 * _edges(source))
    asks = 2 if data.context in ("decoy", "paper") else 1
    return _CELL + queries * (_GRADED_QUERY + asks * _answer_seconds(config))


def probe_seconds(config: Config, source: GraphSource, examples: int, protocol: str) -> float:
    """Three passes over the prompts; then three fits a fold at two sites of each layer."""
    fits = 3 * 2 * config.model.n_layers * (FOLDS if protocol == "controlled" else 1)
    each = 3 * _answer_seconds(config) + fits * config.model.d_model * _FITTED_NUMBER
    return _CELL + min(examples, 2 * _edges(source)) * each


def _edges(source: GraphSource) -> int:
    return sum(graph.number_of_edges() for graph in source.graphs)


def _prompt(config: Config) -> int:
    return prompt_size(config.data.max_edges if config.data.in_context else None)


def _answer_seconds(config: Config) -> float:
    return _FORWARD_SHARE * _row_seconds(config, _prompt(config) + config.data.max_length)


def _row_seconds(config: Config, tokens: float) -> float:
    """Forward and backward over one sequence."""
    model = config.model
    width = model.n_layers * model.n_heads * model.head_width
    return tokens * (
        _TOKEN_AND_PARAMETER * model.parameters + _TOKEN_PAIR_AND_WIDTH * tokens * width
    )
