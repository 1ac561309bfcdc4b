"""PyTorch and ONNX Runtime as peers in Sconce's benchmarks. src/worker.rs gives the protocol."""

import itertools
import os
import sys
import time
from pathlib import Path

import numpy
import onnxruntime
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

THREADS = int(os.environ["RAYON_NUM_THREADS"])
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
    nn = torch.nn

    def stage(inputs, stride):
        return nn.Sequential(nn.Conv2d(inputs, 64, 3, stride, 1), nn.GroupNorm(8, 64), nn.SiLU(inplace=True))

    def in_format(memory_format):
        parts = nn.ModuleList([stage(64, 1), stage(64, 2), nn.ConvTranspose2d(64, 64, 2, 2), stage(128, 1)])
        parts.load_state_dict(dict(zip(parts.state_dict(), weights, strict=True)))
        enter, down, up, leave = parts.to(memory_format=memory_format)

        def forward():
            skip = enter(image.contiguous(memory_format=memory_format))
            low = down(skip)
            high = up(low) + nn.functional.interpolate(low, skip.shape[2:], mode="bilinear")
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
    """Gives the step, the first two losses, and the second step's peak of tensor memory."""
    model = transformers.BertModel.from_pretrained(MINILM, add_pooling_layer=False).eval()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True)

    def step():
        pooled = model(ids).last_hidden_state.mean(1)
        left, right = torch.nn.functional.normalize(pooled).chunk(2)
        loss = torch.nn.functional.cross_entropy(20 * left @ right.T, torch.arange(4))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    first = step()
    with torch.profiler.profile(profile_memory=True) as profile:
        second = step()
    events = [it for it in profile.profiler.kineto_results.events() if it.name() == "[memory]"]
    changes = [it.nbytes() for it in sorted(events, key=lambda it: it.start_ns())]
    return step, [first, second], max(itertools.accumulate(changes))


def prepare(contender, name, inputs):
    """Gives the function that is timed, its output, and its peak if that is measured."""
    if name == "Finetune":
        return finetune(*inputs)
    work = WORK[contender, name](*inputs)
    return work, work(), "unknown"


# Each takes the inputs, and gives the function that is timed.
WORK = {
    ("pytorch", "Chain"): lambda x: lambda: ((x * 0.5).exp() - 1).tanh() + 0.3,
    ("pytorch", "Add"): lambda x, y: lambda: x + y,
    ("pytorch", "Views"): lambda x: lambda: x.narrow(0, 8, 32).reshape(16, 128).t(),
    ("pytorch", "SumDown"): lambda x: lambda: x.sum(0),
    ("pytorch", "SumAcross"): lambda x: lambda: x.sum(1),
    ("pytorch", "TransposeCopy"): lambda x: lambda: x.t().contiguous(),
    ("pytorch", "Softmax"): lambda x: lambda: x.softmax(-1),
    ("pytorch", "Linear"): lambda x, weight, bias: lambda: torch.nn.functional.linear(x, weight, bias),
    ("pytorch", "MiniLm"): minilm,
    ("pytorch", "Decode"): lambda ids: decode("HuggingFaceTB/SmolLM2-135M-Instruct", ids),
    ("pytorch", "Gpt2"): lambda ids: decode("distilbert/distilgpt2", ids),
    ("pytorch", "Dinov2"): lambda x: encode(transformers.AutoModel.from_pretrained("facebook/dinov2-small"), x),
    ("pytorch", "WhisperEncoder"): lambda x: encode(transformers.AutoModel.from_pretrained("openai/whisper-tiny").encoder, x),
    ("pytorch", "UnetBlock"): unet_block,
    ("pytorch", "ResNet18"): resnet18,
    ("onnxruntime", "MiniLm"): minilm_onnx,
}


def seconds(work, times):
    start = time.perf_counter()
    for _ in range(times):
        work()
    return time.perf_counter() - start


def wait_until_idle():
    """The engines' threads spin for a while, which would slow the next contender."""
    for _ in range(400):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def main():
    answers, sys.stdout = sys.stdout, sys.stderr
    torch.set_num_threads(THREADS)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    prepared, name = {}, None
    for line in sys.stdin:
        request, contender, *rest = line.rstrip("\n").split("\t")
        name = rest[0] if request == "prepare" else name
        with torch.inference_mode(name != "Finetune"):
            if request == "prepare":
                folder = Path(rest[1])
                stored = sorted(load_file(folder / "inputs.safetensors").items(), key=lambda item: int(item[0]))
                inputs = [x.clone() for _, x in stored]
                prepared[contender], output, answer = prepare(contender, name, inputs)
                numpy.asarray(output, dtype="<f4").tofile(folder / "output")
            else:
                warm_ups, times = map(int, rest)
                seconds(prepared[contender], warm_ups)
                answer = seconds(prepared[contender], times)
        wait_until_idle()
        print(answer, file=answers, flush=True)


if __name__ == "__main__":
    main()
