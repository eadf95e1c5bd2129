"""Every command that writes a folder, on every other's folder, and under bad input or writes."""

import errno
import json
import os
import shutil
from contextlib import contextmanager
from itertools import count

import pandas as pd
import pytest
import torch

import wmprobe
from tests.released.record import AlwaysYes
from tests.small import same_weights
from tests.studies.one_process import in_this_process
from wmprobe.errors import UserError
from wmprobe.graphqa import generate_benchmark
from wmprobe.reporting import catalogue
from wmprobe.settings import Settings
from wmprobe.storage import OwnFiles, output_file
from wmprobe.storage.replacing import replace_with_draft
from wmprobe.studies.cell import Cell
from wmprobe.studies.runner import run_study
from wmprobe.studies.study import Study

SMALL = {"n_layers": 1, "d_model": 8, "n_heads": 1, "max_length": 4, "batch_size": 2}
BOTH, OVERWRITE = ("resume", "overwrite"), ("overwrite",)
FLAGS = {"train": BOTH, "run": BOTH, "seeds": BOTH, "pretrained": BOTH}
FLAGS |= {"save": OVERWRITE, "export": OVERWRITE, "import": OVERWRITE, "study": (), "qa": ()}
REPLACING = [name for name, flags in FLAGS.items() if flags]
BAD = "typo.csv"


class Drawn(Settings):
    number: int = 0


def echo(job):
    return {"echo": pd.DataFrame({"number": [job.seed]})}


STUDY = Study(name="echo", title="Echo", settings=Drawn, plan=lambda c: [Cell(echo, seed=c.number)])


def save_language_model(folder, seed):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

    words = ["<|endoftext|>", "<unk>", "->", "\n", "<-", *(f"w{i}" for i in range(60))]
    core = Tokenizer(models.WordLevel({w: i for i, w in enumerate(words)}, unk_token="<unk>"))
    splits = [pre_tokenizers.Split("\n", "isolated"), pre_tokenizers.Split(" ", "removed")]
    core.pre_tokenizer = pre_tokenizers.Sequence(splits)
    marks = {"bos_token": words[0], "eos_token": words[0]}
    PreTrainedTokenizerFast(tokenizer_object=core, **marks).save_pretrained(folder)
    config = GPT2Config(vocab_size=len(words), n_positions=64, n_embd=8, n_layer=1, n_head=1)
    config.update({"bos_token_id": 0, "eos_token_id": 0})
    torch.manual_seed(seed)
    GPT2LMHeadModel(config).save_pretrained(folder)


class Commands:
    """``commands(name, out, version)`` runs one. Each version writes other files, and ``BAD`` is
    an input that does not exist."""

    def __init__(self, inputs):
        self.inputs, self.models = inputs, {n: self.train(None, n) for n in (0, 1)}
        self.questions = generate_benchmark(
            "graphinstruct", scale=0.002, tasks=["cycle"], max_nodes=10
        )
        edges = "".join(f"w{i},w{(i + k) % 14}\n" for i in range(14) for k in (1, 4))
        (inputs / "edges.csv").write_text(f"source,target\n{edges}")
        for version in (0, 1):
            save_language_model(inputs / f"lm{version}", version)
            described = {"model": f"lm{version}", "graph": "edges.csv", "max_length": 2}
            described["template"] = "{source} {target} {answer} \n"
            (inputs / f"{version}.json").write_text(json.dumps(described))

    def __call__(self, name, out, version=0, **flags):
        return getattr(self, {"import": "import_model"}.get(name, name))(out, version, **flags)

    def train(self, out, version, call=wmprobe.train, **flags):
        graph = {0: "grid:3x3", 1: "grid:2x4"}.get(version, version)
        options = {"task": "moves", "steps": 2, "config": SMALL | {"evaluations": 1}}
        return call(graph, out=out, progress=False, device="cpu", **options, **flags)

    def run(self, out, version, **flags):
        return self.train(out, version, wmprobe.run, workers=1, **flags)

    def seeds(self, out, version, **flags):
        return self.train(out, version, wmprobe.run_seeds, seeds=2, seed=int(version == 1), **flags)

    def pretrained(self, out, version, **flags):
        model = self.inputs / f"lm{version}"
        wmprobe.run_pretrained("grid:3x3", model=model, out=out, length=4, progress=False, **flags)

    def save(self, out, version, **flags):
        (self.models.get(version) or wmprobe.load(version)).save(out, **flags)

    def export(self, out, version, **flags):
        wmprobe.export(self.models.get(version, version), out, to="transformer-lens", **flags)

    def import_model(self, out, version, **flags):
        wmprobe.import_model(self.inputs / f"{version}.json", out=out, **flags)

    def study(self, out, version):
        run_study(STUDY, out=out, settings={"number": version}, workers=1)

    def qa(self, out, version):
        wmprobe.ask_model(BAD if version == BAD else self.questions, AlwaysYes(), out=out)


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """With one cheap analysis, and no figure of it."""
    steps = catalogue.analyses()["next-steps"]
    plain = type(steps)(name=steps.name, tasks=steps.tasks, place=0, measures=steps.measures)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(catalogue, "analyses", lambda: {steps.name: plain})
        patch.setattr("wmprobe.walks.next_steps.measure._MOST_WALKS", 8)
        patch.setattr("wmprobe.tasks.rollouts.moves._STEPS_TABULATED", 100)
        patch.setattr("wmprobe.studies.pools.local_pool", in_this_process)
        yield Commands(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="module")
def written(commands, tmp_path_factory):
    """The folder that each command writes when nothing goes wrong."""
    root = tmp_path_factory.mktemp("written")

    def folder(name, version=0):
        if not (out := root / f"{name}-{version}").exists():
            commands(name, out, version)
        return out

    return folder


def contents(folder):
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    shown = (name for name in files if not any(part.startswith(".") for part in name.parts))
    return {name.as_posix(): files[name].read_bytes() for name in shown}


def each_way(name):
    return [{}, *({flag: True} for flag in FLAGS[name])]


@contextmanager
def failing(function, after, error=None):
    """``os.function`` fails from its call number ``after`` on, as on a disk that has filled."""
    real, calls = getattr(os, function), count()

    def fail(*args, **options):
        if next(calls) >= after:
            raise error or OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(*args, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, function, fail)
        yield calls


def some_writes(command):
    """The first, the last and some others of a command's writes, by number."""
    with failing("fsync", 10**6) as calls:
        command()
    writes = next(calls)
    return sorted({0, 1, 2, writes // 2, writes - 2, writes - 1} & {*range(writes)})


@pytest.mark.parametrize("first", FLAGS)
def test_no_command_touches_a_folder_of_another_kind(commands, written, tmp_path, first):
    out = shutil.copytree(written(first), tmp_path / "out")
    alike = {"train", "save"} if first in ("train", "save") else {first}
    for second in FLAGS.keys() - alike:
        for flags in each_way(second):
            with pytest.raises(UserError, match=r"holds no .* but the"):
                commands(second, out, 1, **flags)
    assert contents(out) == contents(written(first))


@pytest.mark.parametrize("name", FLAGS)
def test_bad_input_leaves_a_folder_as_it_was(commands, written, tmp_path, name):
    out = shutil.copytree(written(name), tmp_path / "out")
    for flags in each_way(name):
        for folder in (out, tmp_path / "new"):
            with pytest.raises(UserError):
                commands(name, folder, BAD, **flags)
        for wrong in (5, "", [out], out / next(iter(contents(out)))):
            with pytest.raises(UserError, match=r"output folder|must be"):
                commands(name, wrong, **flags)
    assert contents(out) == contents(written(name))
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("name", REPLACING)
def test_other_work_is_neither_replaced_unasked_nor_resumed(commands, written, tmp_path, name):
    out = shutil.copytree(written(name), tmp_path / "out")
    for flags in each_way(name)[:-1]:
        with pytest.raises(UserError, match="Cannot resume" if flags else "--overwrite"):
            commands(name, out, 1, **flags)
    assert contents(out) == contents(written(name))


@pytest.mark.parametrize("name", REPLACING)
def test_a_failed_overwrite_keeps_the_old_and_can_be_redone(commands, written, tmp_path, name):
    out = shutil.copytree(written(name), tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    before, trial = contents(out), shutil.copytree(out, tmp_path / "trial")
    for write in some_writes(lambda: commands(name, trial, 1, overwrite=True)):
        with failing("fsync", write), pytest.raises(UserError, match="No space left"):
            commands(name, out, 1, overwrite=True)
        assert contents(out) == before
    commands(name, out, 1, **{FLAGS[name][0]: True})
    assert contents(out) == contents(trial) == contents(written(name, 1)) | {"notes.txt": b"mine"}
    assert not list(out.glob(".replacement*"))


@pytest.mark.parametrize("name", FLAGS)
def test_a_failed_first_write_can_be_redone(commands, written, tmp_path, name):
    for write in some_writes(lambda: commands(name, tmp_path / "trial")):
        out, ways = tmp_path / str(write), each_way(name)[1:] or [{}]
        with failing("fsync", write), pytest.raises(UserError):
            commands(name, out)
            raise UserError("A study reports a cell that failed, and goes on.")
        commands(name, out, **ways[write % len(ways)])
        assert contents(out).keys() == contents(written(name)).keys()


def test_a_study_that_fails_to_write_keeps_its_earlier_report(commands, written, tmp_path):
    out, before = shutil.copytree(written("study"), tmp_path / "out"), contents(written("study"))
    trial = shutil.copytree(out, tmp_path / "trial")
    for write in some_writes(lambda: commands("study", trial, 1)):
        with failing("fsync", write), pytest.raises(UserError):
            commands("study", out, 1)
            raise UserError("It needed fewer writes, with its cell stored.")
        assert before["report.html"] in contents(out).values()


@pytest.mark.parametrize("function", ["unlink", "replace", "rename"])
def test_a_kill_while_the_new_moves_in_leaves_a_whole_model(commands, written, tmp_path, function):
    for call in count():
        out = shutil.copytree(written("run"), tmp_path / str(call))
        shutil.copytree(written("run", 1), out / ".replacement")
        try:
            with failing(function, call, KeyboardInterrupt):
                replace_with_draft(out, inputs=())
        except KeyboardInterrupt:
            model = wmprobe.load(out / "moves")
            version = int(len(model.graph) == 8)
            assert same_weights(model.weights, commands.models[version].weights)
            assert contents(out) == contents(written("run", version))
        else:
            break
    assert call > 1 and contents(out) == contents(written("run", 1))


def test_a_failed_overwrite_does_not_stop_the_old_run_from_resuming(commands, written, tmp_path):
    out = shutil.copytree(written("train"), tmp_path / "out")
    with failing("fsync", 8), pytest.raises(UserError):
        commands("train", out, 1, overwrite=True)
    assert (out / ".replacement/checkpoint.json").exists()
    assert len(commands("train", out, 0, resume=True).graph) == 9
    assert len(commands("train", out, 1, resume=True).graph) == len(wmprobe.load(out).graph) == 8


def test_a_job_leaves_a_model_that_the_user_put_in_its_folder(commands, written, tmp_path):
    out = shutil.copytree(written("run"), tmp_path / "out")
    commands("save", out / "walk")
    commands("run", out, 1, overwrite=True)
    assert contents(out / "walk") == contents(written("save"))
    with pytest.raises(UserError, match="walk is no part of an earlier job"):
        wmprobe.run("grid:3x3", task="walk", out=out, overwrite=True)


@pytest.mark.parametrize("name", ["train", "import", "export"])
def test_no_named_file_replaces_or_shadows_a_part_of_a_model(commands, written, name):
    theirs = [*(commands.inputs / "lm0").iterdir()]
    for path in [*written(name).iterdir(), written(name) / "imported.json", *theirs]:
        with pytest.raises(UserError, match="holds a model"):
            output_file(path, overwrite=True)
    assert output_file(written(name) / "table.csv", overwrite=False).name == "table.csv"


def test_a_changed_language_model_is_not_resumed(commands, tmp_path):
    save_language_model(commands.inputs / "lm2", 0)
    commands("pretrained", tmp_path, 2)
    before = contents(tmp_path)
    commands("pretrained", tmp_path, 2, resume=True)
    save_language_model(commands.inputs / "lm2", 1)
    with pytest.raises(UserError, match="files have changed"):
        commands("pretrained", tmp_path, 2, resume=True)
    shutil.rmtree(commands.inputs / "lm2")
    commands("pretrained", tmp_path, 2, resume=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["run", "pretrained"])
def test_a_result_of_another_method_is_computed_again(commands, written, tmp_path, name):
    out = shutil.copytree(written(name), tmp_path / "out")
    (path,) = out.glob("results/*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"method": -1, "tables": {}}))
    commands(name, out, resume=True)
    assert contents(out) == contents(written(name))


def test_a_folder_from_elsewhere_moves_nothing_through_a_link(written, tmp_path):
    out = shutil.copytree(written("train"), tmp_path / "out")
    (tmp_path / "home").mkdir()
    (out / "link").symlink_to(tmp_path / "home")
    OwnFiles(out / ".replacement-moving/link").write({"planted": "x"})
    with pytest.raises(UserError, match="is a link"):
        wmprobe.load(out)
    assert not list((tmp_path / "home").iterdir())
