"""The verdicts on GraphICL's claims, on readers whose answer is known, and the two studies."""

import zlib
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.language_models import save_tiny_model
from tests.studies.one_process import in_this_process
from wmprobe.errors import UserError
from wmprobe.graphqa import Problem, solve
from wmprobe.graphqa.episodes import EASY, Readings, ask_episodes, draw_episode
from wmprobe.graphqa.mechanism.account import examine_account
from wmprobe.graphqa.trained.model import QuestionModel
from wmprobe.studies import pools
from wmprobe.studies.qa.claims.measures import estimate
from wmprobe.studies.qa.claims.verdicts import judge
from wmprobe.studies.runner import run_study

HOLDS, FAILS = "holds", "does not hold"


@cache
def facts(parts):
    """A question's true sign, whatever answer is stated, and some noise of its own."""
    noise = np.random.default_rng(zlib.crc32(repr(parts).encode())).normal(size=9)
    return (1 if solve(Problem(*parts)) else -1), noise


def vector(question):
    sign, noise = facts(question.parts)
    raw = np.append(noise[1:4], sign)
    return raw / np.linalg.norm(raw)


class Planted:
    """Three layers: noise, the question's vector, and the log-odds. Only the linear reader's
    vector knows the answer."""

    def __init__(self, update):
        self.update = update

    def read(self, prompts, updates=None):
        odds = np.array([facts(q.parts)[1][0] + self.update(q, shown) for q, shown in prompts])
        final = np.column_stack([odds, np.ones((len(odds), 3))]) + (
            0 if updates is None else updates
        )
        knows = [1, 1, 1, self.update is linear]
        earlier = [[facts(q.parts)[1][5:], vector(q) * knows] for q, _ in prompts]
        return Readings(final[:, 0], np.concatenate([earlier, final[:, None]], axis=1))


def linear(query, shown):
    return sum((2 * d.truth - 1) * vector(d) @ vector(query) for d in shown)


def learns_the_task(query, shown):
    """Two demonstrations of its task switch its skill on, and it repeats what it read last."""
    sign, noise = facts(query.parts)
    knows = sum(d.task == query.task for d in shown) >= 2
    return knows * (2 * sign + noise[4]) + (0.3 * shown[-1].truth if shown else 0)


def needs_its_graph(query, shown):
    return 2 * facts(query.parts)[0] * any(d.graph == query.graph for d in shown)


@cache
def run(update):
    episodes, reader = [draw_episode(EASY, n, seed=0) for n in range(60)], Planted(update)
    tables = examine_account(reader, episodes) | {"answers": ask_episodes(reader, episodes)}
    tables = {n: t.assign(model="planted", reader="model", seed=0) for n, t in tables.items()}
    estimates = estimate(tables, "auroc")
    return tables, estimates.set_index("measure").value, judge(estimates).set_index("claim")


def test_an_exactly_linear_reader_passes_every_test_of_the_account():
    tables, found, claims = run(linear)
    assert set(claims.verdict[["shots", "additive", "relevance", "update", "account"]]) == {HOLDS}
    assert found[["additive", "slope", "predicted"]].tolist() == pytest.approx([1, 1, 1])
    assert set(tables["pulls"].layer) == {1}
    assert abs(found["equal_weights"]) < 0.05


def test_a_reader_that_learns_its_task_fails_the_account_and_meets_two_assumptions():
    verdicts = run(learns_the_task)[2].verdict
    assert verdicts[["shots", "graph", "task"]].tolist() == [HOLDS, FAILS, HOLDS]
    assert set(verdicts[["additive", "update", "account"]]) == {FAILS}
    assert verdicts["relevance"] != HOLDS


def test_a_pull_by_place_and_answer_alone_is_no_relevance():
    def by_place(query, shown):
        noise = facts(query.parts)[1]
        return sum((1 + n + noise[n] / 9) * d.truth for n, d in enumerate(shown))

    assert run(by_place)[2].verdict["relevance"] == FAILS


def test_without_a_gain_no_update_is_credited_with_it():
    claims = run(needs_its_graph)[2]
    assert claims.verdict[["shots", "graph", "task"]].tolist() == [FAILS, HOLDS, FAILS]
    assert "no clear gain" in claims.reason["update"]


def test_a_score_is_the_mean_of_scikit_learns_auroc_over_tasks():
    tables, found, _ = run(linear)
    tasks = tables["answers"].query("demonstrations == 'same_graph'").groupby("task")
    own = [roc_auc_score(rows.truth == "Yes", rows.log_odds) for _, rows in tasks]
    assert found["same_graph"] == pytest.approx(np.average(own, weights=tasks.size()))
    assert found["edge_count"] == 0.5


@pytest.fixture
def _one_process(monkeypatch):
    monkeypatch.setattr(pools, "local_pool", in_this_process)


@pytest.mark.slow
@pytest.mark.usefixtures("_one_process")
def test_the_trained_study_keeps_its_models_and_sets_the_ideal_learner_beside_them(tmp_path):
    tiny = {"n_layers": 1, "d_model": 8, "steps": 10}
    trainings = {"told": tiny | {"unnamed": 0}, "not told": tiny}
    settings = {"trainings": trainings, "episodes": 20, "seeds": [0, 1]}
    tables = run_study("qa-trained", out=tmp_path, settings=settings).tables
    ideal = tables["claims"].set_index(["claim", "model"]).ideal["shots"]
    assert ideal["told"] == 0
    assert ideal["not told"] > 0.1
    assert HOLDS not in set(tables["claims"].query("claim == 'shots'").verdict)
    stored = QuestionModel.load(tmp_path / "cells" / tables["models"].folder[0])
    assert stored.config.d_model == 8
    assert len(pd.read_csv(tmp_path / "named.csv")) == 2 * 2 * 5


@pytest.mark.slow
@pytest.mark.usefixtures("_one_process")
def test_more_episodes_of_a_language_model_reuse_the_finished_ones(tmp_path):
    settings = {"model": save_tiny_model(tmp_path / "tiny"), "account_episodes": 2}
    partly = run_study("qa-claims", out=tmp_path / "out", settings=settings | {"episodes": 4})
    done = run_study("qa-claims", out=tmp_path / "out", settings=settings | {"episodes": 5})
    assert done.tables["cells"].status.tolist() == ["reused", "reused", "computed"]
    assert [r.tables["answers"].episode.nunique() for r in (partly, done)] == [4, 5]
    assert len(done.tables["claims"]) == 7


def test_a_server_cannot_be_steered(tmp_path):
    model = {"name": "planted", "server": "http://127.0.0.1:9/v1"}
    with pytest.raises(UserError, match="need the weights"):
        run_study("qa-claims", out=tmp_path, settings={"model": model})
