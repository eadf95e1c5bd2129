from math import log

import pytest

from tests.language_models import completion, fake_server, with_log_odds, with_logprobs
from wmprobe.errors import UserError
from wmprobe.graphqa.backends import Model, Request, Sampling, open_backend


def ask(script):
    with fake_server(script) as server:
        backend = open_backend(Model(name="m", server=server.url, retries=0))
        ((_, reply),) = backend.answer([Request("Q", 0)], Sampling(score="logits"))
    return reply


@pytest.mark.parametrize(
    ("places", "odds"),
    [
        ([{"Yes": 0.6, "No": 0.2}], 3),
        ([{"No": 0.4, " no": 0.2, "ĠYes": 0.1, "**YES": 0.1, "Node": 0.1}], 1 / 3),
        ([{"###": 0.9, "Yes": 0.09, "No": 0.01}, {" No": 0.8, " Yes": 0.2}], 1 / 4),
        ([{"The": 0.9, "No": 0.01}, {" answer": 0.5, " yes": 0.3, " no": 0.1}], 3),
        ([{"Yes": 0.9, "Sure": 0.05, "The": 0.01}], 90),
    ],
)
def test_log_odds_are_read_where_the_reply_answers(places, odds):
    reply = ask(lambda body: with_logprobs(*places))
    assert reply.log_odds == pytest.approx(log(odds))
    assert (reply.text, reply.status) == ("### Yes" if odds > 1 else "### No", "complete")


def test_a_reply_that_never_lists_an_answer_has_none():
    reply = ask(lambda body: with_logprobs({"<think>": 0.9, "Let": 0.1}))
    assert (reply.log_odds, reply.text, reply.status) == (None, "", "complete")


def test_a_server_that_lists_few_tokens_is_asked_for_few():
    refusal = 400, "top_logprobs must be less than or equal to 5"
    reply = ask(lambda body: refusal if body["top_logprobs"] > 5 else with_log_odds(2))
    assert reply.log_odds == pytest.approx(2)


@pytest.mark.parametrize(
    "answer", [completion("### Yes"), (400, "Unsupported parameter: 'logprobs' is not supported")]
)
def test_a_server_without_log_probabilities_stops_the_run(answer):
    with pytest.raises(UserError, match="no log-probabilities"):
        ask(lambda body: answer)
