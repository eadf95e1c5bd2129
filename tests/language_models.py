"""Stand-ins for a language model: a tiny random one, and a scripted server on loopback."""

import json
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import urlsplit

from wmprobe.graphqa.benchmarks import generate_benchmark
from wmprobe.graphqa.parsing import parse_question
from wmprobe.graphqa.prompts import build_prompt
from wmprobe.graphqa.question import answer_text

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = "<s>{% for m in messages %}user\n{{ m.content }}</s>{% endfor %}assistant\n"


def save_tiny_model(folder, *, chat=True, window=2048, seed=0, sliding_window=None):
    """A random Llama, or Mistral, whose tokens straddle edges as real ones do."""
    import torch
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

    questions = generate_benchmark("graphinstruct", scale=0.001, max_nodes=10)
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Digits(individual_digits=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    core.decoder = decoders.ByteLevel()
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    trainer = trainers.BpeTrainer(
        vocab_size=500,
        special_tokens=["<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        max_token_length=4,
        show_progress=False,
    )
    core.train_from_iterator([build_prompt(q).text for q in questions], trainer)
    core.add_tokens([" Yes", " No"])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>"
    )
    tokenizer.chat_template = TEMPLATE if chat else None
    tokenizer.save_pretrained(folder)
    shape = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": window,
        "initializer_range": 0.3,
        "bos_token_id": 0,
        "eos_token_id": 1,
    }
    config = (
        transformers.MistralConfig(sliding_window=sliding_window, **shape)
        if sliding_window
        else transformers.LlamaConfig(**shape)
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


def completion(text, finish="stop", prompt_tokens=50, **message):
    choice = {"message": {"content": text, **message}, "finish_reason": finish}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 3}
    return 200, {"choices": [choice], "usage": usage}


def with_logprobs(*places):
    """A reply of the first token of each place, which maps tokens to their probabilities."""
    listed = [[{"token": t, "logprob": math.log(p)} for t, p in at.items()] for at in places]
    code, content = completion("".join(tops[0]["token"] for tops in listed), "length")
    content["choices"][0]["logprobs"] = {"content": [t[0] | {"top_logprobs": t} for t in listed]}
    return code, content


def with_log_odds(log_odds):
    yes = 1 / (1 + math.exp(-log_odds))
    return with_logprobs({"###": 1.0}, {" Yes": yes, " No": 1 - yes})


def prompt_of(body):
    return body["messages"][0]["content"]


def oracle(body):
    """The right answer, read from the prompt alone."""
    return completion(f"### {answer_text(parse_question(prompt_of(body)).truth)}")


def halving_ollama(window, kept=4):
    """Ollama with a token for each character: it leaves about half of what does not fit."""

    def script(body):
        size = len(prompt_of(body))
        read = size if size < window else window - (window - kept) // 2
        code, content = completion("### Yes", prompt_tokens=read)
        return code, content | {"system_fingerprint": "fp_ollama"}

    return script


def as_format_1(journal, lost):
    """Rewrite a journal as the first release kept it, with ``lost`` prompts filed as too long."""
    records = [json.loads(line) for line in journal.read_text().splitlines()]
    for number, record in enumerate(records):
        record["version"] = 1
        del record["sent"], record["reasoning"], record["system_fingerprint"]
        if number < lost:
            record.update(status="too_long", response="", prompt_tokens=None, reply_tokens=0)
    journal.write_text("".join(json.dumps(record) + "\n" for record in records))


def publish(cache, name, commit, **options):
    """Put a tiny model into a Hugging Face cache, as the newest commit of ``name``."""
    repository = cache / f"models--{name.replace('/', '--')}"
    save_tiny_model(repository / "snapshots" / commit, **options)
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs/main").write_text(commit)


@contextmanager
def offline_hub(cache):
    """Hugging Face names are looked up in ``cache``, and nowhere else."""
    from huggingface_hub import constants

    with mock.patch.multiple(constants, HF_HUB_CACHE=str(cache), HF_HUB_OFFLINE=True):
        yield


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = self.server.pages.get(self.path)
        self.send_response(404 if page is None else 200)
        self.end_headers()
        self.wfile.write(b"no such path" if page is None else json.dumps(page).encode())

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.keys.append(self.headers["Authorization"])
        # A proxy is sent the whole address.
        known = urlsplit(self.path).path == "/v1/chat/completions"
        code, content, *headers = self.server.script(body) if known else (404, "no such path")
        if isinstance(content, Iterator):
            pieces, length = content, {}
        else:
            data = (content if isinstance(content, str) else json.dumps(content)).encode()
            pieces, length = [data], {"Content-Length": len(data)}
        with suppress(OSError):
            self.send_response(code)
            for name, value in {**length, **dict(*headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            for piece in pieces:
                self.wfile.write(piece)

    def log_message(self, *args):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def fake_server(script):
    """``script`` maps a request's body to a status, a content and perhaps headers.

    A content that is an iterator of bytes is sent piece by piece.
    """
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.script, server.bodies, server.keys, server.pages = script, [], [], {}
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
