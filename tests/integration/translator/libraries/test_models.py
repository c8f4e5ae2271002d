"""A quick part of the survey (tests/bench/survey.py), and a model too large to hold."""

import subprocess
import sys

import pytest

import sotdb
from support.child import in_child

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
catalogue = pytest.importorskip("models.catalogue")
check = pytest.importorskip("models.check").check

ONE_GRAPH = "gpt2 bert llama resnet vit whisper lstm transformer_encoder weight_norm".split()
OTHERS = "t5 mixtral wav2vec2 bert_masked gpt2_training adamw_step gpt2_greedy llama_sampling".split()


@pytest.mark.parametrize("name", ONE_GRAPH)
def test_model_is_one_exact_graph(name):
    result = in_child(check, catalogue.WORKLOADS[name])
    assert result.difference is None
    assert result.one_graph, result.first_call
    assert result.all_calls["replays"] >= 2


@pytest.mark.parametrize("name", [*OTHERS, *catalogue.GROUPS["layers"]])
def test_workload_is_exact(name):
    result = in_child(check, catalogue.WORKLOADS[name], seconds=300)
    assert result.difference is None
    assert result.all_calls["ops"] > 0


def test_research_modules_are_exact_and_most_are_one_graph():
    results = {name: in_child(check, build) for name, build in catalogue.GROUPS["research"].items()}
    assert {name: result.difference for name, result in results.items() if result.difference} == {}
    broken = [name for name, result in results.items() if not result.one_graph]
    # One reads a tensor's data, and one runs a backward pass.
    assert sorted(broken) == ["EarlyExit", "GradientPenalty"]


LLAMA_70B = """
import torch, transformers, sotdb
config = transformers.LlamaConfig(hidden_size=8192, intermediate_size=28672, num_hidden_layers=80,
                                  num_attention_heads=64, num_key_value_heads=8, vocab_size=128256)
with torch.device("meta"):
    model = transformers.LlamaForCausalLM(config).eval()
tokens = torch.zeros(1, 2048, dtype=torch.long, device="meta")
with torch.no_grad():
    logits = sotdb.capture(model)(tokens).logits
print("billions", model.num_parameters() // 10**9, tuple(logits.shape), logits.device)
print("counters", *(sotdb.stats()[name] for name in ("translations", "breaks", "fallbacks", "inner_errors")))
"""


def test_llama_of_70_billion_parameters_is_debugged_on_the_meta_device(tmp_path):
    line = transformers.models.llama.modeling_llama.LlamaMLP.forward.__code__.co_firstlineno + 2
    (tmp_path / "llama.py").write_text(LLAMA_70B)
    commands = [f"break modeling_llama.py:{line}", "run", "bt", "sir", "delete", "continue"]
    options = [part for command in commands for part in ("-ex", command)]
    run = subprocess.run(
        [sys.executable, "-m", sotdb.__name__, "run", "--batch", *options, tmp_path / "llama.py"],
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stderr
    assert "#0 forward (" in run.stdout
    assert "f32[1,2048,28672]" in run.stdout
    assert "billions 70 (1, 2048, 128256) meta\ncounters 1 0 0 0\n" in run.stdout
