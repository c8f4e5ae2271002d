"""`transformers` architectures, built with random weights from small configurations."""

from functools import partial

import torch
import transformers

from models import Workload

# Each is applied to every configuration that has such a field.
SMALL = {
    32: "hidden_size d_model n_embd embed_dim embedding_size emb_dim dim word_embed_proj_dim projection_dim "
    "output_hidden_size pooler_hidden_size true_hidden_size",
    48: "intermediate_size d_ff ffn_dim n_inner d_inner hidden_dim encoder_ffn_dim decoder_ffn_dim ffn_hidden_size dff "
    "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size",
    2: "num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers num_decoder_layers "
    "num_key_value_heads num_experts_per_tok",
    4: "num_attention_heads num_heads n_head n_heads encoder_attention_heads decoder_attention_heads "
    "num_local_experts num_experts n_routed_experts rotary_dim",
    8: "head_dim d_kv d_head",
    128: "vocab_size",
}
TOKEN_IDS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}


def small_fields(config):
    present = config.to_dict()
    fields = {name: size for size, names in SMALL.items() for name in names.split()} | TOKEN_IDS
    return {name: value for name, value in fields.items() if isinstance(present.get(name, ""), int | None)}


def small_config(kind, **overrides):
    default = transformers.AutoConfig.for_model(kind)
    parts = {
        name: small_fields(getattr(default, name)) | overrides.pop(name, {})
        for name in ("text_config", "vision_config")
        if name in default.sub_configs
    }
    return transformers.AutoConfig.for_model(kind, **(small_fields(default) | parts | overrides))


def tokens():
    return torch.randint(3, 100, (2, 8))


def text():
    return {"input_ids": tokens()}


def padded_text():
    mask = torch.ones(2, 8, dtype=torch.long)
    mask[1, 5:] = 0
    return {"input_ids": tokens(), "attention_mask": mask}


def text_pair():
    return {"input_ids": tokens(), "decoder_input_ids": tokens()}


def image():
    return {"pixel_values": torch.randn(2, 3, 32, 32)}


def waveform():
    return {"input_values": torch.randn(2, 400)}


def captioned_image():
    return text() | image()


PATCHES = {"image_size": 32, "patch_size": 8}
STAGES = {"hidden_sizes": [8, 16, 32, 32], "depths": [1, 1, 1, 1]}
WINDOWS = {"image_size": 32, "patch_size": 2, "embed_dim": 16, "depths": [2, 2], "num_heads": [2, 4], "window_size": 4}
SPEECH = {
    "conv_dim": (16, 16),
    "conv_stride": (4, 4),
    "conv_kernel": (8, 8),
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 2,
}
LATENT = {"num_key_value_heads": 4, "kv_lora_rank": 8, "q_lora_rank": 16, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8}

# (the model type, its inputs, fields beyond SMALL)
ARCHITECTURES = [
    *[
        (kind, text, {})
        for kind in """albert bert biogpt bloom camembert codegen cohere convbert ctrl data2vec-text deberta deberta-v2
        distilbert electra ernie falcon fnet gemma gemma2 gemma3_text glm gpt2 gpt_bigcode gpt_neox gptj granite llama
        mamba megatron-bert mistral modernbert mpnet mpt nemotron olmo olmo2 openai-gpt opt persimmon phi phi3 qwen2
        qwen3 rembert roberta roformer rwkv smollm3 stablelm starcoder2 xglm xlm xlm-roberta xlnet
        granitemoe mixtral olmoe phimoe qwen2_moe qwen3_moe gpt_oss""".split()
    ],
    ("gpt_neo", text, {"attention_types": [[["global", "local"], 1]]}),
    ("deepseek_v3", text, LATENT | {"v_head_dim": 8, "first_k_dense_replace": 1, "n_group": 2, "topk_group": 1}),
    *[(kind, text_pair, {}) for kind in "bart blenderbot m2m_100 marian mbart mt5 pegasus t5 umt5".split()],
    *[(kind, image, PATCHES) for kind in "beit deit dinov2 vit vit_msn".split()],
    *[(kind, image, STAGES) for kind in "convnext convnextv2 poolformer resnet".split()],
    ("regnet", image, STAGES | {"groups_width": 4}),
    ("segformer", image, {}),
    ("mobilenet_v1", image, {"depth_multiplier": 0.25}),
    ("mobilenet_v2", image, {"depth_multiplier": 0.25}),
    ("swin", image, WINDOWS),
    ("swinv2", image, WINDOWS),
    ("yolos", image, {"image_size": [32, 32], "patch_size": 8, "num_detection_tokens": 4}),
    ("clip", captioned_image, {"vision_config": PATCHES}),
    ("siglip", captioned_image, {"vision_config": PATCHES}),
    *[(kind, waveform, SPEECH) for kind in "data2vec-audio hubert unispeech wav2vec2 wavlm".split()],
    (
        "audio-spectrogram-transformer",
        lambda: {"input_values": torch.randn(2, 32, 32)},
        {"max_length": 32, "num_mel_bins": 32},
    ),
    (
        "whisper",
        lambda: {"input_features": torch.randn(2, 8, 20), "decoder_input_ids": tokens()},
        {"num_mel_bins": 8, "max_source_positions": 10},
    ),
]


def forward(kind, inputs, fields):
    return Workload(transformers.AutoModel.from_config(small_config(kind, **fields)), inputs)


def language_model(kind):
    if kind == "t5":
        return transformers.AutoModelForSeq2SeqLM.from_config(small_config(kind, **TOKEN_IDS))
    return transformers.AutoModelForCausalLM.from_config(small_config(kind))


def training_step(model, **inputs):
    loss = model(**inputs, labels=inputs["input_ids"]).loss
    loss.backward()
    return loss


def training(kind):
    return Workload(language_model(kind), text, training_step, training=True)


def generation(kind, **options):
    return Workload(
        language_model(kind), padded_text, lambda model, **inputs: model.generate(**inputs, max_new_tokens=6, **options)
    )


FORWARD = {kind: partial(forward, kind, inputs, fields) for kind, inputs, fields in ARCHITECTURES}
# The real GPT-2 has no padding token. Given one, its forward pass reads the input to look for it.
FORWARD["gpt2"] = partial(forward, "gpt2", text, {"pad_token_id": None})
MASKED = {f"{kind}_masked": partial(forward, kind, padded_text, {}) for kind in ("bert", "gpt2", "llama")}
TRAINING = {f"{kind}_training": partial(training, kind) for kind in ("gpt2", "llama", "mixtral", "t5")}
GENERATION = {
    "gpt2_greedy": partial(generation, "gpt2"),
    "llama_sampling": partial(generation, "llama", do_sample=True, top_k=5),
    "t5_beams": partial(generation, "t5", num_beams=2),
}
