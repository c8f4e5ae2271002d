"""Compiles one `transformers` architecture, built small: `transformers_models.py bart/train`.

With no name, it lists the names.
"""

import sys

import torch
import transformers

SMALL = {
    32: "hidden_size d_model n_embd embed_dim embedding_size emb_dim dim projection_dim output_hidden_size "
    "entity_emb_size attention_hidden_size",
    48: "intermediate_size d_ff ffn_dim n_inner d_inner encoder_ffn_dim decoder_ffn_dim feed_forward_size dff "
    "moe_intermediate_size shared_expert_intermediate_size hidden_dim",
    2: "num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers num_decoder_layers "
    "num_encoder_layers num_experts_per_tok",
    4: "num_attention_heads num_heads n_head n_heads encoder_attention_heads decoder_attention_heads num_local_experts "
    "num_experts num_key_value_heads attention_heads num_encoder_attention_heads num_decoder_attention_heads",
    8: "head_dim d_kv d_head rotary_dim",
    128: "vocab_size decoder_vocab_size entity_vocab_size",
    0: "pad_token_id",
    1: "bos_token_id decoder_start_token_id eos_token_id",
}
LENGTH = 16


def words():
    mask = torch.arange(LENGTH) < torch.tensor([[LENGTH], [LENGTH - 3]])
    return {"input_ids": torch.randint(3, 100, (2, LENGTH)), "attention_mask": mask.long()}


def labelled():
    batch = words()
    return batch | {"labels": batch["input_ids"]}


def classes():
    batch = words()
    batch["input_ids"][:, 10] = 1  # Some heads classify at the end-of-sequence token.
    return batch | {"labels": torch.tensor([0, 1])}


def pair():
    return words() | {"decoder_input_ids": torch.randint(3, 100, (2, 6))}


def speech():
    sound = torch.randn(2, 640)
    labels = torch.randint(3, 20, (2, 5))
    return {"input_values": sound, "attention_mask": torch.ones_like(sound).long(), "labels": labels}


def spectrum():
    return {"input_features": torch.randn(2, 80, 32), "labels": torch.randint(3, 20, (2, 5))}


def image():
    return {"pixel_values": torch.randn(2, 3, 32, 32)}


EXPERTS = {"experts_implementation": "eager"}
SOUND = {"conv_dim": (16, 16), "conv_stride": (4, 4), "conv_kernel": (8, 8), "num_conv_pos_embeddings": 16}
SOUND |= {"num_conv_pos_embedding_groups": 2, "mask_time_length": 2}
STAGES = {"image_size": 32, "depths": [1, 1], "num_heads": [2, 2], "window_size": 2}
DYNAMIC_ROPE = {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}}

# Architectures, their head, their inputs, the modes to run them in, and fields of their configuration.
FAMILIES = [
    ("mbart pegasus marian blenderbot blenderbot-small m2m_100 plbart mvp", "ForSeq2SeqLM", labelled, "train", {}),
    ("prophetnet fsmt bigbird_pegasus", "ForSeq2SeqLM", labelled, "train", {}),
    ("t5 umt5 longt5", "ForSeq2SeqLM", labelled, "train", {"decoder_start_token_id": 1}),
    ("pegasus_x", "ForSeq2SeqLM", labelled, "train eval", {"block_size": 4, "num_global_tokens": 2}),
    ("led", "", pair, "train eval", {"attention_window": 4}),
    ("nllb-moe", "", pair, "train eval", EXPERTS | {"encoder_sparse_step": 2, "decoder_sparse_step": 2}),
    ("mbart plbart mvp t5 umt5", "ForSequenceClassification", classes, "eval", {"decoder_start_token_id": 1}),
    ("opt xglm biogpt bloom falcon gptj mpt ctrl rwkv mamba openai-gpt", "ForCausalLM", labelled, "train", {}),
    ("qwen2 phi", "ForCausalLM", words, "eval", DYNAMIC_ROPE),
    ("qwen2_moe qwen3_moe olmoe phimoe granitemoe jetmoe", "ForCausalLM", labelled, "eval", EXPERTS),
    ("deberta deberta-v2 xlm flaubert ibert mra yoso nystromformer", "ForMaskedLM", labelled, "train", {}),
    ("esm luke convbert mobilebert", "ForMaskedLM", labelled, "eval", {}),
    ("xlnet canine tapas splinter", "", words, "eval", {}),
    ("hubert wavlm unispeech unispeech-sat data2vec-audio sew sew-d", "ForCTC", speech, "train eval", SOUND),
    ("wav2vec2-conformer", "ForCTC", speech, "train eval", SOUND),
    ("whisper", "ForSpeechSeq2Seq", spectrum, "train", {"max_source_positions": 16}),
    ("vit_mae beit dinov2", "", image, "train", {"image_size": 32, "patch_size": 8}),
    ("swin swinv2 donut-swin", "", image, "train", STAGES),
]
PROGRAMS = {
    f"{kind}/{mode}": (kind, head, inputs, mode, fields)
    for kinds, head, inputs, modes, fields in FAMILIES
    for kind in kinds.split()
    for mode in modes.split()
}


def run(kind, head, inputs, mode, fields):
    present = transformers.AutoConfig.for_model(kind).to_dict()
    sizes = {name: size for size, names in SMALL.items() for name in names.split()}
    sizes = {name: size for name, size in sizes.items() if isinstance(present.get(name, ""), int | None)}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **(sizes | fields))
    model = getattr(transformers, "AutoModel" + head).from_config(config).train(mode == "train")
    with torch.set_grad_enabled(mode == "train"):
        torch.compile(model, backend="eager")(**inputs())


if sys.argv[1:]:
    run(*PROGRAMS[sys.argv[1]])
else:
    print(*PROGRAMS)
