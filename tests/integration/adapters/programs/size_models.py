"""Compiles three real models with symbolic sizes, while torch logs what TORCH_LOGS=dynamic does."""

import logging

import torch
import transformers

SMALL = {"vocab_size": 37, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
WIDE = {"intermediate_size": 24}

torch.manual_seed(0)
models = [
    transformers.GPT2Model(transformers.GPT2Config(**SMALL, use_cache=False, attn_implementation="eager")),
    transformers.LlamaModel(transformers.LlamaConfig(**SMALL, **WIDE, use_cache=False)),
    transformers.BertModel(transformers.BertConfig(**SMALL, **WIDE)),
]
torch._logging.set_logs(dynamic=logging.INFO)
with torch.no_grad():
    for model in models:
        ids, mask = torch.randint(37, (3, 7)), torch.ones(3, 7, dtype=torch.long)
        torch._dynamo.mark_dynamic(ids, [0, 1])
        torch._dynamo.mark_dynamic(mask, [0, 1])
        torch.compile(model.eval(), backend="eager", fullgraph=True)(ids, attention_mask=mask)
