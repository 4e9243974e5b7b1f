"""Writes all-MiniLM-L6-v2 for `llama-server --embeddings`, to the file that is named."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SPECIAL = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"}


def download(name: str) -> Path:
    return Path(hf_hub_download(MODEL, name))


def spelling(token: str) -> str:
    """WordPiece marks the pieces that continue a word; llama.cpp marks those that start one."""
    if token in SPECIAL:
        return token
    return token[2:] if token.startswith("##") else "\u2581" + token


def write_gguf(target: Path) -> None:
    """Downloads the model and writes it to `target`, with its weights unchanged (32-bit floats)."""
    config = json.loads(download("config.json").read_bytes())
    tokens = download("vocab.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n")
    weights = load_file(download("model.safetensors"))

    writer = gguf.GGUFWriter(target, "bert")
    writer.add_name(MODEL)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)

    writer.add_tokenizer_model("bert")
    writer.add_token_list([spelling(token) for token in tokens])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in SPECIAL else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_pad_token_id(tokens.index("[PAD]"))
    writer.add_unk_token_id(tokens.index("[UNK]"))
    writer.add_bos_token_id(tokens.index("[CLS]"))
    writer.add_sep_token_id(tokens.index("[SEP]"))
    writer.add_mask_token_id(tokens.index("[MASK]"))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, tensor in weights.items():
        # Mean pooling does not use BERT's pooler, and the position ids are only 0, 1, 2, ...
        if name.startswith("pooler.") or name == "embeddings.position_ids":
            continue
        renamed = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if renamed is None:
            raise ValueError(f"GGUF has no name for the tensor {name}")
        writer.add_tensor(renamed, np.asarray(tensor, dtype=np.float32))

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_gguf(Path(sys.argv[1]))
