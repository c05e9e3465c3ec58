"""Converts SmolLM2-135M-Instruct to GGUF for llama.cpp. Needs gguf, safetensors and numpy, but no PyTorch.

Usage: python smol_gguf.py FOLDER OUT.gguf, where FOLDER holds model.safetensors and tokenizer.json.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors

LAYERS, WIDTH, HEAD_WIDTH, CONTROL_TOKENS = 30, 576, 64, 17

# The model's own template ignores tools. This one puts them first, as hosted models do.
TEMPLATE = (
    r"{% if tools %}{{ '<|im_start|>system\n' + tools|tojson + '<|im_end|>\n' }}{% endif %}"
    r"{% for message in messages %}"
    r"{{ '<|im_start|>' + message.role + '\n' + (message.content or '') }}"
    r"{% for call in message.tool_calls or [] %}{{ '<tool_call>' + call.function|tojson + '</tool_call>' }}{% endfor %}"
    r"{{ '<|im_end|>\n' }}"
    r"{% endfor %}"
    r"{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)


def add_shape(writer):
    writer.add_block_count(LAYERS)
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(1536)
    writer.add_head_count(WIDTH // HEAD_WIDTH)
    writer.add_head_count_kv(3)
    writer.add_rope_freq_base(100_000)
    writer.add_layer_norm_rms_eps(1e-5)


def add_tokenizer(writer, path):
    model = json.loads(path.read_bytes())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    kinds = [gguf.TokenType.CONTROL if n < CONTROL_TOKENS else gguf.TokenType.NORMAL for n in range(len(tokens))]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(model["merges"])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)


def from_bfloat16(tensor):
    """A bfloat16 is the upper half of a float32."""
    halves = np.frombuffer(tensor["data"], "<u2").astype("<u4")
    return (halves << 16).view("<f4").reshape(tensor["shape"])


def add_weights(writer, path):
    names, quantized = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS), gguf.GGMLQuantizationType.Q8_0
    for key, tensor in sorted(safetensors.deserialize(path.read_bytes())):
        values, name = from_bfloat16(tensor), names.get_name(key, (".weight",))
        if "q_proj" in key or "k_proj" in key:  # llama.cpp interleaves the two halves of each rotary head
            values = values.reshape(-1, 2, HEAD_WIDTH // 2, WIDTH).swapaxes(1, 2).reshape(values.shape)
        if values.ndim == 2:
            writer.add_tensor(name, gguf.quantize(values, quantized), raw_dtype=quantized)
        else:
            writer.add_tensor(name, values)


def convert(folder, out):
    writer = gguf.GGUFWriter(out, "llama")
    add_shape(writer)
    add_tokenizer(writer, folder / "tokenizer.json")
    add_weights(writer, folder / "model.safetensors")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
