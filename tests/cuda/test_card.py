"""What the emulator cannot show: torch's own CUDA work beside dtk's, and work at full size."""

import csv
import ctypes
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import dtk
from tests.support import SAMPLE, SENTENCE, assert_close, corpus

pytestmark = pytest.mark.usefixtures("real_gpu")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_whole_treebank(data, method, dtype):
    trees = dtk.read(data / "gum")
    expected = dtk.Encoder(method=method, dtype="float64").encode(trees)
    vectors = dtk.Encoder(method=method, dtype=dtype, device="cuda").encode(trees)
    assert_close(vectors, expected, 1e-5 if dtype == "float32" else 1e-12)


def test_the_gradients_of_a_whole_treebank(data, method, torch):
    trees = dtk.read(data / "gum")
    direction = torch.randn(len(trees), 4000, generator=torch.Generator().manual_seed(0))

    def gradients(**settings):
        encoder = dtk.Encoder(method=method, normalize=True, **settings)
        layer = dtk.nn.TreeEncoder(encoder, learn_labels=trees, learn_decay=True)
        out = layer(trees)
        return torch.autograd.grad(out, [*layer.parameters()], direction.to(out))

    first, second = gradients(device="cuda"), gradients(device="cuda")
    for actual, again, expected in zip(first, second, gradients(dtype="float64"), strict=True):
        assert torch.equal(actual, again)
        assert (actual.cpu() - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize("dim", [4099, 8192, 65_536, 2**17, 2**17 + 16, 2**20])
def test_large_dims(dim):
    for method in ["convolution", "spectral"][: 1 if dim % 16 else 2]:
        expected = dtk.Encoder(dim, method=method, dtype="float64").encode([SENTENCE])
        vectors = dtk.Encoder(dim, method=method, device="cuda").encode([SENTENCE])
        assert_close(vectors, expected, 1e-5)


def test_it_waits_for_torchs_work_on_a_side_stream(method, torch):
    layer = dtk.nn.TreeEncoder(dtk.Encoder(256, method=method))
    words = torch.randn(7, 256) / 16
    expected = layer([SENTENCE], words)
    layer.cuda()([SENTENCE], on_card := words.cuda())
    late = torch.zeros_like(on_card)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # cycles
        vectors = layer([SENTENCE], late.copy_(on_card)).cpu()
    assert_close(vectors, expected, 1e-5)


def test_threads_with_streams_of_their_own_share_an_encoder(method, torch):
    trees = dtk.read(corpus(400).splitlines())
    encoder = dtk.Encoder(1024, method=method, device="cuda")
    expected = replace(encoder, device="cpu").encode(trees)

    def encode(rows):
        with torch.cuda.stream(torch.cuda.Stream()):
            return encoder.encode(trees[:rows], out=torch.empty(rows, 1024, device="cuda")).cpu()

    with ThreadPoolExecutor(4) as pool:
        for vectors in pool.map(encode, range(1, 400, 25)):
            assert_close(vectors, expected[: len(vectors)], 1e-5)


def test_a_thread_with_no_context_is_left_with_none(method):
    def context_after_encoding():
        dtk.Encoder(32, method=method, device="cuda:0").encode(SENTENCE)
        context = ctypes.c_void_p()
        assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)) == 0
        return context.value

    with ThreadPoolExecutor(1) as pool:
        assert [pool.submit(context_after_encoding).result() for _ in "12"] == [None, None]


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_training_in_mixed_precision(method, precision, sample, torch):
    torch.manual_seed(0)
    encoder = dtk.Encoder(256, method=method, normalize=True, device="cuda")
    layer = dtk.nn.TreeEncoder(encoder, learn_labels=sample, learn_decay=True)
    model = torch.nn.Sequential(layer, torch.nn.Linear(256, 2).cuda())
    targets = torch.arange(len(sample), device="cuda") % 2
    optimizer, scaler = torch.optim.Adam(model.parameters(), 0.03), torch.GradScaler()
    for _ in range(60):
        optimizer.zero_grad()
        with torch.autocast("cuda", getattr(torch, precision)):
            loss = torch.nn.functional.cross_entropy(model(sample), targets)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert loss < 0.1
    assert layer.decay != pytest.approx(encoder.decay)


def test_the_op_compiles(torch):
    u, v = torch.randn(2, 5, 64)
    compiled = torch.compile(dtk.nn.shuffled_convolution, fullgraph=True, backend="aot_eager")
    assert_close(compiled(u.cuda(), v.cuda()).cpu(), dtk.nn.shuffled_convolution(u, v), 1e-5)


def test_each_prior_gives_the_cpus_vectors():
    from tests.priors.test_priors import MAKERS, TREES

    for make in MAKERS.values():
        expected = make().encode([*TREES, ""])
        vectors = make().cuda()([*TREES, ""])
        assert vectors.is_cuda
        assert_close(vectors.cpu(), expected, 1e-5)


@pytest.mark.parametrize("model", ["linear", "funnel", "frozen transformer", "transformer"])
def test_a_model_trained_on_the_gpu_works_on_either_device(run, model, tmp_path):
    flags = ["--mlp", "funnel"] if model == "funnel" else []
    if "transformer" in model:
        from tests.models import tiny_transformer

        flags = ["--transformer", tiny_transformer("bert", tmp_path / "bert")]
        flags += ["--trained-layers", 0 if "frozen" in model else 1]
    status, _, error = run(
        "train", SAMPLE, "-o", "model", "--device", "cuda", "--dim", 8192, *flags
    )
    assert status == 0, error

    probabilities, heats = [], []
    for device in ("cpu", "cuda"):
        status, table, error = run("predict", "model", SAMPLE, "--device", device)
        assert status == 0, error
        rows = list(csv.DictReader(table.splitlines(), delimiter="\t"))
        assert np.mean([row["prediction"] == row["label"] for row in rows]) > 0.8
        probabilities.append([float(row["probability"]) for row in rows])
        status, _, error = run("explain", "model", SENTENCE, "--device", device, "-o", "heat.json")
        assert status == 0, error
        heats.append(numbers_in(Path("heat.json").read_text()))
        Path("heat.json").unlink()
    np.testing.assert_allclose(*probabilities, atol=1e-4)
    np.testing.assert_allclose(*heats, atol=1e-4)


@pytest.mark.parametrize("classifier", ["logistic", "mlp"])
def test_senteval_scores_as_on_the_cpu(run, classifier):
    accuracies = []
    for device in ("cpu", "cuda"):
        flags = ["--dim", 256, "--seeds", 1, "--folds", 3, "--classifier", classifier]
        flags += ["--device", device, "--cache", device, "-o", f"{device}.json"]
        status, _, error = run("senteval", "--sample", *flags)
        assert status == 0, error
        accuracies.append(json.loads(Path(f"{device}.json").read_bytes())[0]["accuracy"])
    assert accuracies[1] == pytest.approx(accuracies[0], abs=2)  # one row is 1.7


def numbers_in(text):
    numbers = []
    json.loads(text, parse_float=lambda number: numbers.append(float(number)))
    assert numbers
    return sorted(numbers)
