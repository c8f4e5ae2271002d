"""The four benchmark models under a backend and as exported files. The tests use shallow ones."""

import torch
import transformers as hf

import sotdb
from models.check import snapshot
from support.exports import run_exported

NAMES = ("gpt2", "bert", "llama", "resnet50")


def build(name, shallow=False):
    """The model and its argument."""
    hf.logging.set_verbosity_error()
    torch.manual_seed(0)
    text = {"num_hidden_layers": 1 if shallow else 12, "hidden_size": 64, "num_attention_heads": 4, "vocab_size": 256}
    if name == "resnet50":
        depths = [1, 1, 1, 1] if shallow else [3, 4, 6, 3]
        config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32, 64, 128], depths=depths)
        return hf.ResNetModel(config).eval(), torch.randn(1, 3, 32, 32)
    model = {
        "gpt2": lambda: hf.GPT2LMHeadModel(hf.GPT2Config(**text)),
        "bert": lambda: hf.BertModel(hf.BertConfig(**text, intermediate_size=128)),
        "llama": lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**text, intermediate_size=128)),
    }[name]()
    return model.eval(), torch.randint(0, 100, (1, 8))


def tensors_in(value):
    if isinstance(value, (dict, list, tuple)):
        return [each for item in (value.values() if isinstance(value, dict) else value) for each in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def outputs_and_gradients(call, model, argument):
    model.zero_grad()
    output = call(argument)
    (output[0] * torch.linspace(-1, 1, output[0].numel()).view_as(output[0])).sum().backward()
    return tensors_in(snapshot(output)), [parameter.grad for parameter in model.parameters()]


def largest_error(wanted, found):
    """As a share of the largest magnitude among them all."""
    assert [each is None for each in wanted] == [each is None for each in found]
    pairs = [(want.detach(), got.detach()) for want, got in zip(wanted, found) if want is not None]
    return float(max((want - got).abs().max() for want, got in pairs) / max(want.abs().max() for want, _ in pairs))


def backend_errors(model, argument, backend):
    """The largest error in the outputs, and in the gradients. The whole call must be one compiled graph."""
    sotdb.reset()
    captured = sotdb.capture(model, backend=backend)
    captured(argument)
    found = outputs_and_gradients(captured, model, argument)
    counters = sotdb.stats()
    assert [counters[name] for name in ("compilations", "compiled_runs", "backend_errors")] == [1, 1, 0], counters
    return list(map(largest_error, outputs_and_gradients(model, model, argument), found))


def exports_agree(workloads, folder):
    """For each: whether its exported file gives every output bit for bit, and finite ones from its own examples."""
    graphs, wanted = [], []
    for model, argument in workloads:
        with torch.no_grad():
            report = sotdb.explain(model, argument)
        (graph,) = report.graphs
        state = dict(model.named_parameters(remove_duplicate=False)) | dict(model.named_buffers())
        values = {f"self.{name}": value for name, value in state.items()}
        values |= {model.main_input_name: argument, "args[0]": argument}
        assert {row["source"] for row in graph.inputs} <= set(values)
        graphs.append((graph, values))
        wanted.append(tensors_in(snapshot(report.result)))
    return [
        all(any(torch.equal(want, got) for got in outputs) for want in wants)
        and all(each.isfinite().all() for each in examples)
        for wants, (outputs, examples) in zip(wanted, run_exported(graphs, folder))
    ]
