"""Real models, and `--native`."""

import importlib.util
import json
import re

import pytest

from support.debugging import PROGRAMS, ROOT, output_of, python, sotdb, source_path, write


def require(name):
    """Without importing it into this process: torch and paddle do not share one well."""
    if importlib.util.find_spec(name) is None:
        pytest.skip(f"{name} is not installed")


def test_a_breakpoint_in_the_attention_of_gpt2(tmp_path):
    require("transformers")
    source = """
        import torch, sotdb
        from transformers import GPT2Config, GPT2LMHeadModel
        torch.manual_seed(0)
        model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_head=2, n_embd=16, vocab_size=50)).eval()
        tokens = torch.randint(50, (1, 5))
        with torch.no_grad():
            print("equal:", torch.equal(sotdb.capture(model)(tokens).logits, model(tokens).logits))
    """
    commands = ["tbreak transformers:GPT2Attention.forward if self.layer_idx == 1", "run", "bt", "print hidden_states"]
    commands += ["up 3", "down 3", "dis", "sir", "next 3", "locals", "continue"]
    printed = output_of(write(tmp_path, "gpt2.py", source), *commands)
    frames = re.findall(r"(?m)^#\d+ (\S+) \((.*):(\d+)\)(?: of \w+(?: \(\S+\))?)? \+\d+ \w+  \| (.*)", printed)
    assert frames[0][0] == "forward" and frames[0][1].endswith("gpt2/modeling_gpt2.py")
    assert [name for name, file, *_ in frames if file == frames[0][1]] == ["forward"] * 4
    for _, file, line, text in frames:
        with open(source_path(file, PROGRAMS)) as lines:
            assert lines.readlines()[int(line) - 1].strip() == text
    assert re.search(r"(?m)^v\d+: f32\[1,5,16\] min ", printed)
    assert printed.count("layer_norm(") == 3
    assert printed.endswith("equal: True\n")


def test_the_torch_sample_under_native_and_under_capture():
    require("torch")
    plain = python("samples/gated_mlp.py", "--eager", cwd=ROOT).stdout
    printed = output_of("samples/gated_mlp.py", options=["--native", "-x", "samples/gated_mlp.json"], cwd=ROOT)
    assert printed.count("Breakpoint 1, forward (samples/gated_mlp.py:21)") == 3
    assert re.findall(r"step .*\n", printed) == plain.splitlines(keepends=True) != []
    name = "samples/gated_mlp.py:GatedMLP.forward"
    run = sotdb("explain", "--format=json", "--capture", name, "samples/gated_mlp.py", "--eager", cwd=ROOT)
    assert [(row["reason"], row["line"], row["count"]) for row in json.loads(run.stdout)["causes"]] == [
        ("data_dependent_branch", 22, 3)
    ]


def test_native_stands_in_for_every_form_of_torch_compile(tmp_path):
    require("torch")
    source = """
        import copy, torch, sotdb
        from torch import nn
        class Probe(nn.Linear):
            def forward(self, x):
                return super().forward(x).shape[0], sotdb.psdb.in_sot(), torch.compiler.is_compiling()
        x = torch.ones(3, 2)
        probe = Probe(2, 2)
        wrapped, in_place = torch.compile(probe, mode="max-autotune"), Probe(2, 2)
        in_place.compile(backend="inductor")
        decorated = torch.compile(dynamic=True)(lambda x: probe(x))
        for call in (wrapped, copy.deepcopy(wrapped), in_place, decorated):
            assert call(x) == (3, True, True)
        assert probe(x) == torch.compile(probe, disable=True)(x) == (3, False, False)
        assert list(wrapped.state_dict()) == ["_orig_mod.weight", "_orig_mod.bias"] and wrapped.in_features == 2
        assert not wrapped.eval().training and not probe.training
        try:
            torch.compile(lambda x: x if x.sum() > 0 else -x, fullgraph=True)(x)
        except torch._dynamo.exc.Unsupported:
            print("refused")
    """
    assert output_of(write(tmp_path, "forms.py", source), options=["--native"]) == "refused\n"


def test_native_stands_in_for_paddle_to_static(tmp_path):
    require("paddle")
    source = """
        import paddle
        from paddle.jit import to_static
        layer, x = paddle.nn.Linear(2, 2), paddle.ones([3, 2])
        expected = layer(x)
        @to_static(full_graph=False)
        def doubled(x):
            return x * 2
        print("equal:", bool((to_static(layer)(doubled(x) / 2) == expected).all()))
    """
    commands = [
        "break doubled",
        "break Linear.forward",
        "run",
        "print x.add_(x).tolist()[0]",
        "continue",
        "print input.tolist()[0]",
    ]
    printed = output_of(write(tmp_path, "static.py", source), *commands, options=["--native"])
    assert "[2.0, 2.0]\nBreakpoint 2, forward" in printed
    assert printed.endswith("[1.0, 1.0]\nequal: True\n")


def test_a_graph_is_not_reused_under_another_default_dtype_or_in_inference_mode(tmp_path):
    require("torch")
    source = """
        import torch, sotdb
        @sotdb.capture
        def halve(x):
            return x / 2
        x = torch.arange(3)
        with torch.no_grad():
            halve(x), halve(x)
            torch.set_default_dtype(torch.float64)
            halve(x), halve(x)
        with torch.inference_mode():
            halve(x), halve(x)
        """
    printed = output_of(write(tmp_path, "job.py", source), "run", "info events", "sir all")
    assert "f32[3]" in printed and "f64[3]" in printed
    assert "get_default_dtype() torch.float32 -> torch.float64" in printed
    assert "is_inference_mode_enabled() False -> True" in printed
