"""Compiles a model or a step from another library for torch: `torch_libraries.py crf/loss`.

With no name, it lists the names.
"""

import importlib
import sys

import torch

PROGRAMS = {}


def program(*names):
    """Registers a function, which takes the parts of its name and gives what to compile and the arguments."""
    return lambda build: PROGRAMS.update(dict.fromkeys(names, build))


def each(words, suffix):
    return [f"{word}/{suffix}" for word in words.split()]


def attribute(module, name):
    return getattr(importlib.import_module(module), name)


@program(
    *each("DDIM DDPM EulerDiscrete DPMSolverMultistep PNDM UniPCMultistep FlowMatchEulerDiscrete HeunDiscrete", "step")
)
def scheduler_step(kind, _):
    scheduler = attribute("diffusers", kind + "Scheduler")()
    scheduler.set_timesteps(4)

    def step(sample, time):
        return scheduler.step(sample.tanh(), time, sample).prev_sample

    return step, torch.randn(1, 4, 8, 8), scheduler.timesteps[0]


@program("UNet2DModel/train")
def unet(kind, _):
    blocks = {"down_block_types": ["DownBlock2D", "AttnDownBlock2D"], "up_block_types": ["AttnUpBlock2D", "UpBlock2D"]}
    model = attribute("diffusers", kind)(8, layers_per_block=1, block_out_channels=[32, 32], **blocks)
    return model, torch.randn(1, 3, 8, 8), 3


@program("AutoencoderKL/eval", "VQModel/eval")
def autoencoder(kind, _):
    return attribute("diffusers", kind)(block_out_channels=[32]).eval(), torch.randn(1, 3, 8, 8)


def graph():
    return torch.randn(12, 8), torch.randint(0, 12, (2, 30))


@program(*each("GCNConv GATConv SAGEConv TransformerConv TopKPooling SAGPooling ClusterGCNConv", "train"))
def graph_layer(kind, _):
    sizes = (8,) if kind.endswith("Pooling") else (8, 4)
    return attribute("torch_geometric.nn", kind)(*sizes), *graph()


@program(*each("to_dense_adj coalesce to_undirected dropout_node", "call"))
def graph_function(kind, _):
    function = attribute("torch_geometric.utils", kind)
    return lambda edges: function(edges + 0), graph()[1]


@program(*each("RandomHorizontalFlip ColorJiggle RandomErasing RandomGrayscale RandomSolarize", "train"))
def augmentation(kind, _):
    return torch.nn.Sequential(attribute("kornia.augmentation", kind)(p=1.0), torch.nn.ReLU()), torch.rand(2, 3, 8, 8)


@program(*each("Canny Sobel", "eval"))
def image_filter(kind, _):
    return attribute("kornia.filters", kind)(), torch.rand(1, 3, 8, 8)


@program(*each("accuracy f1_score calibration_error", "call"))
def metric(kind, _):
    function = attribute("torchmetrics.functional", kind)
    scores, labels = torch.randn(16, 3), torch.arange(16) % 3
    return lambda scores: function(scores.softmax(1), labels, task="multiclass", num_classes=3), scores


@program(*each("MeanSquaredError PearsonCorrCoef R2Score", "train"))
def metric_module(kind, _):
    module = attribute("torchmetrics", kind)()
    return lambda guess, truth: module(guess * 2, truth), torch.randn(16), torch.randn(16)


@program("VectorQuantize/train", "ResidualVQ/train", "LFQ/train")
def quantizer(kind, _):
    more = {"num_quantizers": 2} if kind == "ResidualVQ" else {}
    return attribute("vector_quantize_pytorch", kind)(dim=8, codebook_size=16, **more), torch.randn(2, 6, 8)


@program("AutoregressiveWrapper/train")
def decoder(kind, _):
    layers = attribute("x_transformers", "Decoder")(dim=16, depth=2, heads=2, layer_dropout=0.1, rotary_pos_emb=True)
    model = attribute("x_transformers", "TransformerWrapper")(num_tokens=32, max_seq_len=16, attn_layers=layers)
    return attribute("x_transformers", kind)(model), torch.randint(0, 32, (2, 9))


@program("crf/forward", "crf/decode")
def random_field(_, method):
    field, scores = attribute("torchcrf", "CRF")(4), torch.randn(5, 2, 4)
    mask = torch.ones(5, 2, dtype=torch.bool)
    if method == "decode":
        return lambda scores: field.decode(scores * 2, mask), scores
    return field, scores, torch.randint(0, 4, (5, 2)), mask


@program(*each("Normal Categorical Dirichlet", "sample"))
def distribution(kind, _):
    def sample(x):
        made = getattr(torch.distributions, kind)(*[x.exp()] * (2 if kind == "Normal" else 1))
        return made.log_prob(made.sample())

    return sample, torch.randn(3, 4)


@program("LSTM/packed")
def recurrence(kind, _):
    layer, packing = getattr(torch.nn, kind)(4, 4), torch.nn.utils.rnn

    def encode(x, lengths):
        return packing.pad_packed_sequence(layer(packing.pack_padded_sequence(x * 2, lengths))[0])[0].sum()

    return encode, torch.randn(5, 2, 4), torch.tensor([5, 3])


if sys.argv[1:]:
    torch.manual_seed(0)
    function, *arguments = PROGRAMS[sys.argv[1]](*sys.argv[1].split("/"))
    torch.compile(function, backend="eager")(*arguments)
else:
    print(*PROGRAMS)
