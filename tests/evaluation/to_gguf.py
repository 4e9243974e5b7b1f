#!/usr/bin/env python3
"""Downloads SmolLM2-360M-Instruct, and writes it for llama.cpp to the file that is named.

It needs: pip install gguf huggingface_hub ml_dtypes safetensors
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  It teaches NumPy the type of the weights.
import numpy
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

folder = Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
config, tokenizer = (json.loads((folder / name).read_text()) for name in ["config.json", "tokenizer.json"])
head_size = config["hidden_size"] // config["num_attention_heads"]

writer = gguf.GGUFWriter(sys.argv[1], "llama")
writer.add_block_count(config["num_hidden_layers"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(config["num_attention_heads"])
writer.add_head_count_kv(config["num_key_value_heads"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_dimension_count(head_size)
writer.add_rope_freq_base(config["rope_theta"])

vocabulary = tokenizer["model"]["vocab"]
tokens, special = (
    sorted(vocabulary, key=vocabulary.get),
    {own["content"] for own in tokenizer["added_tokens"]},
)
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types(
    [gguf.TokenType.CONTROL if own in special else gguf.TokenType.NORMAL for own in tokens]
)
gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, weights in load_file(folder / "model.safetensors").items():
    weights, kind = weights.astype(numpy.float32), gguf.GGMLQuantizationType.F32
    if name.endswith(("q_proj.weight", "k_proj.weight")):
        # llama.cpp rotates neighbouring rows of a head, where the original pairs its two halves.
        rows = numpy.arange(len(weights)).reshape(-1, 2, head_size // 2)
        weights = weights[rows.transpose(0, 2, 1).flatten()]
    if weights.ndim == 2:
        kind = gguf.GGMLQuantizationType.Q8_0
    writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
