"""Small GGUFs with random weights, in the architectures that the quick-start model is not."""

import gguf
import numpy as np

from driftloop_server.models.llama import native

WINDOW, ORIGINAL_CONTEXT = 16, 2048
SPECIAL = ["<unk>", "<s>", "</s>"]
BOS = SPECIAL.index("<s>")
WORDS = 320


def attention(width):
    square, half = (width, width), (width // 2, width)
    return {"attn_q": square, "attn_k": half, "attn_v": half, "attn_output": square}


def feed_forward(width):
    wide = (2 * width, width)
    return {"ffn_norm": (width,), "ffn_gate": wide, "ffn_up": wide, "ffn_down": wide[::-1]}


def head_norms(width):
    return {"attn_q_norm": (width // 4,), "attn_k_norm": (width // 4,)}


def dense(writer, width, layers):
    writer.add_head_count_kv(2)
    return [attention(width) | feed_forward(width)] * layers


def experts(writer, width, layers):
    writer.add_head_count_kv(2)
    writer.add_expert_count(4)
    writer.add_expert_used_count(2)
    each = {f"{name}_exps": (4, *s) for name, s in feed_forward(width).items() if len(s) == 2}
    return [attention(width) | each | {"ffn_norm": (width,), "ffn_gate_inp": (4, width)}] * layers


def long_rope(writer, width, layers):
    writer.add_rope_scaling_type(gguf.RopeScalingType.LONGROPE)
    writer.add_rope_scaling_orig_ctx_len(ORIGINAL_CONTEXT)
    writer.add_tensor("rope_factors_short.weight", np.ones(width // 8, np.float32))
    writer.add_tensor("rope_factors_long.weight", np.full(width // 8, 8, np.float32))
    return dense(writer, width, layers)


def sliding_window(writer, width, layers):
    writer.add_sliding_window(WINDOW)
    writer.add_sliding_window_pattern(2)
    norms = {"post_attention_norm": (width,), "post_ffw_norm": (width,)} | head_norms(width)
    return [layer | norms for layer in dense(writer, width, layers)]


def hybrid(writer, width, layers):
    writer.add_head_count_kv([0, 2] * (layers // 2))
    writer.add_shortconv_l_cache(3)
    shapes = {"conv": (width, 3), "in_proj": (3 * width, width), "out_proj": (width, width)}
    convolution = {f"shortconv.{name}": shape for name, shape in shapes.items()}
    pair = [convolution, attention(width) | head_norms(width)]
    return [layer | feed_forward(width) for layer in pair] * (layers // 2)


def recurrent(writer, width, layers):
    inner, state, rank = 2 * width, 16, 32
    writer.add_ssm_conv_kernel(4)
    writer.add_ssm_inner_size(inner)
    writer.add_ssm_state_size(state)
    writer.add_ssm_time_step_rank(rank)
    layer = {
        "ssm_in": (2 * inner, width),
        "ssm_conv1d": (inner, 4),
        "ssm_conv1d.bias": (inner,),
        "ssm_x": (rank + 2 * state, inner),
        "ssm_dt": (inner, rank),
        "ssm_dt.bias": (inner,),
        "ssm_a": (inner, state),
        "ssm_d": (inner,),
        "ssm_out": (width, inner),
    }
    return [layer] * layers


KINDS = {
    "dense": ("llama", dense),
    "long rope": ("llama", long_rope),
    "experts": ("llama", experts),
    "sliding window": ("gemma3", sliding_window),
    "hybrid": ("lfm2", hybrid),
    "recurrent": ("mamba", recurrent),
}
_REFUSED = {"diffusion": ("dream", dense)}


def random_model(
    path,
    kind="dense",
    quantization=None,
    *,
    width=256,
    layers=4,
    template=None,
    tensors_a_file=0,
    pieces=(),
):
    """Its tokens are bytes, and any `pieces`. Without a quantization it is F32."""
    architecture, layers_of = (KINDS | _REFUSED)[kind]
    exact = path.with_suffix(".f32") if quantization else path
    writer = gguf.GGUFWriter(exact, architecture, split_max_tensors=tensors_a_file)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(4096)
    writer.add_embedding_length(width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(0 if kind == "recurrent" else 2 * width)
    writer.add_head_count(0 if kind == "recurrent" else 4)
    writer.add_layer_norm_rms_eps(1e-5)
    add_vocabulary(writer, template, pieces)
    last_norm = "token_embd_norm" if kind == "hybrid" else "output_norm"
    shapes = {"token_embd": (WORDS, width), "output": (WORDS, width), last_norm: (width,)}
    for number, layer in enumerate(layers_of(writer, width, layers)):
        tensors = layer | {"attn_norm": (width,)}
        shapes |= {f"blk.{number}.{name}": shape for name, shape in tensors.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.standard_normal(shape, np.float32) * np.float32(2 * shape[-1] ** -0.5)
        values = -np.abs(values) if name.endswith("ssm_a") else values + name.endswith("norm")
        writer.add_tensor(name + ".weight" * (not name.endswith(("bias", "_a", "_d"))), values)
    write(writer)
    if quantization:
        native.quantize(exact, path, quantization)
    return min(path.parent.glob(f"{path.stem}-00001-*")) if tensors_a_file else path


def scripted_model(path, template, successors, markers=()):
    """Writes a model whose next token depends only on its last one, as `successors` says.

    Each key is a character, a value or one of the `markers`, which are control tokens. Each value
    is one token. Any other token is followed by the end.
    """
    pieces = [word for word in dict.fromkeys(successors.values()) if word not in (*markers, "</s>")]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4096)
    writer.add_embedding_length(WORDS)
    writer.add_block_count(1)
    writer.add_feed_forward_length(2 * WORDS)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    words = add_vocabulary(writer, template, [p.replace(" ", "▁") for p in pieces], markers)

    def number(word):
        word = word.replace(" ", "▁")
        return words.index(word if word in words else f"<0x{ord(word):02X}>")

    output = np.zeros((WORDS, WORDS), np.float32)
    output[number("</s>")] = 1
    for last, following in successors.items():
        output[number(following), number(last)] = 3
    tensors = {"token_embd": np.eye(WORDS), "output": output, "output_norm": np.ones(WORDS)}
    [layer] = dense(writer, WORDS, 1)
    tensors |= {f"blk.0.{n}": np.zeros(s) for n, s in (layer | {"attn_norm": WORDS}).items()}
    for name, values in tensors.items():
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    write(writer)
    return path


def add_vocabulary(writer, template, pieces=(), markers=()):
    kinds = gguf.TokenType
    words = dict.fromkeys([*SPECIAL, *markers], kinds.CONTROL)
    words |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    words |= dict.fromkeys(pieces, kinds.NORMAL)
    words |= {f"w{number}": kinds.NORMAL for number in range(len(words), WORDS)}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(words))
    writer.add_token_types(list(words.values()))
    writer.add_token_scores([-float(n) for n in range(WORDS)])  # earlier pieces merge first
    writer.add_add_space_prefix(False)
    if template:
        writer.add_chat_template(template)
    return list(words)


def write_adapter(path, changes, *, architecture="llama", alpha=16.0):
    """`changes` has the matrices A and B for each tensor's name."""
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, alpha)
    for name, (first, second) in changes.items():
        writer.add_tensor(f"{name}.weight.lora_a", first)
        writer.add_tensor(f"{name}.weight.lora_b", second)
    write(writer)
    return path


def write(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
