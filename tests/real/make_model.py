"""Fetch a small real chat model and convert it to GGUF, for the tests in this folder.

    uv run --no-project tests/real/make_model.py

The model is SmolLM2-135M-Instruct, by Hugging Face, under the Apache 2.0 licence. Its publisher
offers safetensors, which neither server reads. The result is kept, so a second run does nothing.
"""

# /// script
# dependencies = ["gguf", "huggingface_hub", "ml_dtypes", "numpy", "safetensors"]
# ///

import json
import os
from pathlib import Path

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = Path(
    os.environ.get("TRYLL_TEST_MODEL") or Path.home() / ".cache/tryll-capture-tests/smol.gguf"
)

# GGUF's key for each figure, and the name that config.json has for it.
SHAPE = {
    "vocab_size": "vocab_size",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "block_count": "num_hidden_layers",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
}


def main():
    if not MODEL.exists():
        MODEL.parent.mkdir(parents=True, exist_ok=True)
        unfinished = MODEL.with_suffix(".part")
        convert(unfinished)
        unfinished.replace(MODEL)
    print(MODEL)


def convert(path):
    # Imported here, so that the tests can ask this module where the model is.
    import gguf
    import ml_dtypes  # noqa: F401  (it teaches numpy bfloat16)
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    def read(name):
        return json.loads(Path(hf_hub_download(REPOSITORY, name)).read_bytes())

    config, writer = read("config.json"), gguf.GGUFWriter(path, "llama")
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for key, name in SHAPE.items():
        writer.add_uint32(f"llama.{key}", config[name])
    writer.add_uint32("llama.rope.dimension_count", head_size)
    writer.add_float32("llama.rope.freq_base", config["rope_theta"])
    writer.add_float32("llama.attention.layer_norm_rms_epsilon", config["rms_norm_eps"])
    writer.add_uint32("general.file_type", gguf.LlamaFileType.MOSTLY_Q8_0)
    describe_tokens(writer, config, read("tokenizer.json"))
    writer.add_chat_template(read("tokenizer_config.json")["chat_template"])

    renamed = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in load_file(hf_hub_download(REPOSITORY, "model.safetensors")).items():
        tensor = stored.astype("float32")
        if ".q_proj." in name or ".k_proj." in name:
            tensor = tensor[rotary_order(len(tensor), head_size)]
        kind = gguf.GGMLQuantizationType["Q8_0" if tensor.ndim == 2 else "F32"]
        new_name = renamed.get_name(name.removesuffix(".weight")) + ".weight"
        writer.add_tensor(new_name, gguf.quantize(tensor, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def rotary_order(rows, head_size):
    """The publisher pairs a head's row i with row i + half. llama.cpp wants the two adjacent."""
    half = head_size // 2
    heads = range(0, rows, head_size)
    return [head + row + side for head in heads for row in range(half) for side in (0, half)]


def describe_tokens(writer, config, tokenizer):
    normal, control = 1, 3
    by_id = {id: token for token, id in tokenizer["model"]["vocab"].items()}
    added = {token["id"] for token in tokenizer["added_tokens"]}
    ids = range(len(by_id))
    merges = tokenizer["model"]["merges"]
    writer.add_string("tokenizer.ggml.model", "gpt2")
    writer.add_string("tokenizer.ggml.pre", "smollm")
    writer.add_array("tokenizer.ggml.tokens", [by_id[id] for id in ids])
    writer.add_array(
        "tokenizer.ggml.token_type", [control if id in added else normal for id in ids]
    )
    writer.add_array(
        "tokenizer.ggml.merges", [" ".join(m) if type(m) is list else m for m in merges]
    )
    writer.add_bool("tokenizer.ggml.add_bos_token", False)
    for end in ("bos", "eos"):
        writer.add_uint32(f"tokenizer.ggml.{end}_token_id", config[f"{end}_token_id"])


if __name__ == "__main__":
    main()
