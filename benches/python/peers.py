"""PyTorch and ONNX Runtime as peers in Sconce's benchmarks. src/worker.rs gives the protocol."""

import functools
import itertools

import numpy
import onnxruntime
import torch
import torch.nn.functional as F
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from protocol import THREADS, seconds, serve
from safetensors.torch import load_file
from torch import nn

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def minilm(ids):
    model = transformers.BertModel.from_pretrained(MINILM, add_pooling_layer=False).eval()
    return lambda: model(ids).last_hidden_state


def minilm_onnx(ids):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    ids = ids.numpy()
    feed = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": 0 * ids}
    return lambda: session.run(None, feed)[0]


def decode(name, ids):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    cache, last = model(ids[:, :-1]).past_key_values, ids[:, -1:]

    def step():
        logits = model(last, cache=cache).logits
        cache.crop(-1)
        return logits

    return step


def encode(model, x):
    return lambda: model(x).last_hidden_state


def in_faster_format(in_format):
    """A convolutional model, in whichever memory format is faster here."""
    forms = [in_format(torch.contiguous_format), in_format(torch.channels_last)]
    return min(forms, key=lambda form: min(seconds(form, 1) for _ in range(10)))


def unet_block(image, *weights):
    def stage(inputs, stride):
        return nn.Sequential(nn.Conv2d(inputs, 64, 3, stride, 1), nn.GroupNorm(8, 64), nn.SiLU(inplace=True))

    def in_format(memory_format):
        parts = nn.ModuleList([stage(64, 1), stage(64, 2), nn.ConvTranspose2d(64, 64, 2, 2), stage(128, 1)])
        parts.load_state_dict(dict(zip(parts.state_dict(), weights, strict=True)))
        enter, down, up, leave = parts.to(memory_format=memory_format)

        def forward():
            skip = enter(image.contiguous(memory_format=memory_format))
            low = down(skip)
            high = up(low) + F.interpolate(low, skip.shape[2:], mode="bilinear")
            return leave(torch.cat([skip, high], 1))

        return forward

    return in_faster_format(in_format)


def resnet18(image):
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def in_format(memory_format):
        model = torchvision.models.resnet18().eval()
        model.load_state_dict(weights)
        model.to(memory_format=memory_format)
        return lambda: model(image.contiguous(memory_format=memory_format))

    return in_faster_format(in_format)


def finetune(ids):
    model = transformers.BertModel.from_pretrained(MINILM, add_pooling_layer=False).eval()

    def loss():
        pooled = model(ids).last_hidden_state.mean(1)
        left, right = F.normalize(pooled).chunk(2)
        return F.cross_entropy(20 * left @ right.T, torch.arange(4))

    return stepping(loss, torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True))


def stepping(loss_of, optimizer):
    def step():
        loss = loss_of()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def with_weights(model, weights):
    for parameter, weight in zip(model.parameters(), weights, strict=True):
        parameter.data = weight.clone()
    return model


def mobilenet(image, *weights):
    def in_format(memory_format):
        model = with_weights(torchvision.models.mobilenet_v2().eval(), weights).to(memory_format=memory_format)
        return lambda: model(image.contiguous(memory_format=memory_format))

    return in_faster_format(in_format)


def cnn_step(images, targets, *weights):
    def stage(inputs, outputs):
        conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True), nn.MaxPool2d(2))

    model = nn.Sequential(stage(3, 32), stage(32, 64), stage(64, 128), nn.Flatten(), nn.Linear(2048, 10))
    optimizer = torch.optim.SGD(with_weights(model, weights).parameters(), lr=0.01, momentum=0.9)
    return stepping(lambda: F.cross_entropy(model(images), targets), optimizer)


def gpt_step(ids, targets, *weights):
    def block():
        mlp = nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 128))
        return nn.ModuleList([nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 384)), nn.Linear(128, 128), mlp])

    head = nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 65))
    model = nn.ModuleList([nn.Embedding(65, 128), nn.Embedding(64, 128), *(block() for _ in range(4)), head])
    tokens, positions, *blocks, head = with_weights(model, weights)

    def loss():
        x = tokens(ids) + positions.weight
        for enter, leave, mlp in blocks:
            heads = enter(x).unflatten(-1, (12, 32)).transpose(1, 2).chunk(3, 1)
            x = x + leave(F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2))
            x = x + mlp(x)
        return F.cross_entropy(head(x).flatten(0, 1), targets)

    return stepping(loss, torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True))


def lstm_step(x, targets, *weights):
    model = with_weights(nn.LSTM(128, 128, batch_first=True), weights)
    return stepping(lambda: F.cross_entropy(model(x)[0].flatten(0, 1), targets), torch.optim.SGD(model.parameters(), lr=0.1))


def everyday(expression, inputs, tracks):
    """The inputs are `a`, `b` and `c` in the expression."""
    def grad(y, *leaves):
        return torch.autograd.grad(y.square().sum(), leaves)[0]

    names = {name: x.requires_grad_(tracks and x.is_floating_point()) for name, x in zip("abc", inputs)}
    return eval(f"lambda: {expression}", names | {"torch": torch, "F": F, "functools": functools, "grad": grad})


def prepare(contender, name, inputs):
    """Gives the function that is timed, its output, and its peak if that is measured."""
    if name in STEPS:
        return two_steps(STEPS[name](*inputs))
    kind, _, expression = name.partition(":")
    work = everyday(expression, inputs, kind == "Gradient") if expression else WORK[contender, name](*inputs)
    return work, work(), "unknown"


def two_steps(step):
    """Gives the step, the first two losses, and the second step's peak of tensor memory."""
    first = step()
    with torch.profiler.profile(profile_memory=True) as profile:
        second = step()
    events = [it for it in profile.profiler.kineto_results.events() if it.name() == "[memory]"]
    changes = [it.nbytes() for it in sorted(events, key=lambda it: it.start_ns())]
    return step, [first, second], max(itertools.accumulate(changes))


STEPS = {"Finetune": finetune, "CnnStep": cnn_step, "GptStep": gpt_step, "LstmStep": lstm_step}

# Each takes the inputs, and gives the function that is timed.
WORK = {
    ("pytorch", "Chain"): lambda x: lambda: ((x * 0.5).exp() - 1).tanh() + 0.3,
    ("pytorch", "Add"): lambda x, y: lambda: x + y,
    ("pytorch", "Views"): lambda x: lambda: x.narrow(0, 8, 32).reshape(16, 128).t(),
    ("pytorch", "SumDown"): lambda x: lambda: x.sum(0),
    ("pytorch", "SumAcross"): lambda x: lambda: x.sum(1),
    ("pytorch", "TransposeCopy"): lambda x: lambda: x.t().contiguous(),
    ("pytorch", "Softmax"): lambda x: lambda: x.softmax(-1),
    ("pytorch", "Linear"): lambda x, weight, bias: lambda: F.linear(x, weight, bias),
    ("pytorch", "MiniLm"): minilm,
    ("pytorch", "Decode"): lambda ids: decode("HuggingFaceTB/SmolLM2-135M-Instruct", ids),
    ("pytorch", "Gpt2"): lambda ids: decode("distilbert/distilgpt2", ids),
    ("pytorch", "Dinov2"): lambda x: encode(transformers.AutoModel.from_pretrained("facebook/dinov2-small"), x),
    ("pytorch", "WhisperEncoder"): lambda x: encode(transformers.AutoModel.from_pretrained("openai/whisper-tiny").encoder, x),
    ("pytorch", "UnetBlock"): unet_block,
    ("pytorch", "MobileNet"): mobilenet,
    ("pytorch", "ResNet18"): resnet18,
    ("onnxruntime", "MiniLm"): minilm_onnx,
}


def prepare_from_file(contender, name, inputs_path):
    stored = sorted(load_file(inputs_path).items(), key=lambda item: int(item[0]))
    work, output, peak = prepare(contender, name, [x.clone() for _, x in stored])
    return work, torch.as_tensor(output).float(), peak


if __name__ == "__main__":
    torch.set_num_threads(THREADS)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    serve(prepare_from_file, lambda name: torch.inference_mode(name not in STEPS and not name.startswith("Gradient:")))
