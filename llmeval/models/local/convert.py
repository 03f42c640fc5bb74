"""Rewrites a safetensors checkpoint of SmolLM's kind as a Q8_0 GGUF file, without torch.

A wrong conversion still produces fluent text, so whatever is not known to convert is refused.
"""

import json
import os
from contextlib import closing
from pathlib import Path
from typing import Any, NoReturn

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind
from gguf.utility import LocalTensor, SafetensorsLocal
from huggingface_hub.utils.tqdm import tqdm

from llmeval.core.errors import ConfigError, shown

# The only value of each key that converts correctly; a key that is absent has this value.
_PLAIN_LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_scaling": None,
    "rope_interleaved": False,
    "partial_rotary_factor": 1,
    "quantization_config": None,
    "auto_map": None,
}
# llama.cpp does not read a tokenizer's rules for splitting text; it knows these ones as "smollm".
_SPLITTING = [
    {"type": "Digits", "individual_digits": True},
    {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True},
]
_FLOATS = ("BF16", "F16", "F32")


def refuse(reason: str) -> NoReturn:
    """Raise the error for a model that cannot be converted."""
    raise ConfigError(
        f"cannot convert this model: {reason}. "
        "Name a repository of its GGUF files instead; their names usually end in -GGUF."
    )


class Checkpoint:
    """A model's configuration and tokenizer. Raises ConfigError unless they can be converted."""

    def __init__(self, folder: Path) -> None:
        try:
            self._config = json.loads((folder / "config.json").read_bytes())
            self._tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
            self._writer = gguf.GGUFWriter(None, "llama")
            self._describe_network()
            self._describe_tokenizer(folder)
        except (ValueError, LookupError, TypeError) as error:
            refuse(f"its configuration or tokenizer is malformed ({error!r})")

    def write_gguf(self, files: list[Path], target: Path) -> None:
        """Write the model with the weights in these safetensors files, one tensor at a time."""
        try:
            tensors = {k: v for file in files for k, v in SafetensorsLocal(file).tensors.items()}
            self._write(self._renamed(tensors), target)
        except ValueError as error:
            refuse(f"its weights are damaged ({error})")
        except OSError as error:  # numpy reports a full disk without an error number.
            raise ConfigError(
                f"cannot write {target} ({error}). Free some space, or set HF_HOME to another disk."
            ) from error

    def _describe_network(self) -> None:
        config, writer = self._config, self._writer
        for key, plain in _PLAIN_LLAMA.items():
            if config.get(key, plain) != plain:
                refuse(f"its {key} is {shown(config[key])}, and only {shown(plain)} converts")
        rope = config.get("rope_parameters") or config
        if rope.get("rope_type", "default") != "default":
            refuse(f"its rope_type is {shown(rope['rope_type'])}")
        heads = config["num_attention_heads"]
        head_size = config.get("head_dim") or config["hidden_size"] // heads
        self._heads = {"attn_q": heads, "attn_k": config.get("num_key_value_heads") or heads}
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(heads)
        writer.add_head_count_kv(self._heads["attn_k"])
        writer.add_key_length(head_size)
        writer.add_value_length(head_size)
        writer.add_rope_dimension_count(head_size)
        writer.add_rope_freq_base(rope.get("rope_theta", 10_000))
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_sampling_temp(0.2)  # SmolLM's model cards sample so; llama.cpp's 0.8 derails it

    def _describe_tokenizer(self, folder: Path) -> None:
        tokenizer, writer = self._tokenizer, self._writer
        if (
            tokenizer["model"]["type"] != "BPE"
            or tokenizer["model"].get("ignore_merges")
            or tokenizer["normalizer"]
            or (tokenizer["pre_tokenizer"] or {}).get("pretokenizers") != _SPLITTING
        ):
            refuse("its tokenizer is not of SmolLM's kind")
        tokens = [(f"[PAD{n}]", gguf.TokenType.UNUSED) for n in range(self._config["vocab_size"])]
        for text, number in tokenizer["model"]["vocab"].items():
            tokens[number] = text, gguf.TokenType.NORMAL
        for added in tokenizer["added_tokens"]:
            kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
            tokens[added["id"]] = added["content"], kind
        special = gguf.SpecialVocab(folder, load_merges=True)
        if not special.chat_template:
            raise ConfigError("it has no chat template. Use the model's Instruct version.")
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("smollm")
        writer.add_token_list([text for text, _ in tokens])
        writer.add_token_types([kind for _, kind in tokens])
        special.add_to_gguf(writer, quiet=True)

    def _renamed(self, tensors: dict[str, LocalTensor]) -> dict[str, LocalTensor]:
        """The tensors under llama.cpp's names."""
        if self._config.get("tie_word_embeddings"):
            tensors.pop("lm_head.weight", None)
        elif "lm_head.weight" not in tensors:
            refuse("it lacks the tensor lm_head.weight")
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, self._config["num_hidden_layers"])
        renamed = {}
        for name, tensor in tensors.items():
            new = names.get_name(name, try_suffixes=[".weight"])
            if not new or tensor.dtype not in _FLOATS:
                refuse(f"it has an unexpected tensor, {name} of type {tensor.dtype}")
            renamed[new] = tensor
        return renamed

    def _write(self, tensors: dict[str, LocalTensor], target: Path) -> None:
        with closing(self._writer) as writer:
            for name, tensor in tensors.items():
                kind = _kind(tensor)
                size = int(np.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind)))
                writer.add_tensor_info(name, tensor.shape, np.dtype("float32"), size, kind)
            writer.write_header_to_file(target)
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            bar = tqdm(tensors.items(), desc="Converting")  # type: ignore[no-untyped-call]
            for name, tensor in bar:
                writer.write_tensor_data(gguf.quantize(self._values(name, tensor), _kind(tensor)))
        with target.open("rb+") as file:
            os.fsync(file)

    def _values(self, name: str, tensor: LocalTensor) -> np.ndarray[Any, Any]:
        rows = np.asarray(tensor.mmap_bytes()).reshape(*tensor.shape[:-1], -1)
        values = gguf.dequantize(rows, Kind[tensor.dtype])
        if heads := self._heads.get(name.split(".")[-2]):
            # Rotary embedding pairs a head's two halves in transformers, but neighbours here.
            values = values.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2)
        return values.reshape(tensor.shape)


def _kind(tensor: LocalTensor) -> Kind:
    """How a tensor is stored: as Q8_0 if it is a matrix with rows of whole blocks, else as F32."""
    block, _ = gguf.GGML_QUANT_SIZES[Kind.Q8_0]
    return Kind.Q8_0 if len(tensor.shape) == 2 and tensor.shape[1] % block == 0 else Kind.F32
