"""Real sentence embeddings. `python -m bench.sentences` makes them, once, in about a minute."""

import re
import sysconfig
from pathlib import Path

import numpy as np
import pytest

CACHE = Path.home() / ".cache" / "knnfast" / "sentences.npy"
MODEL = "Xenova/all-MiniLM-L6-v2"
PACKAGES = ("numpy", "scipy", "sklearn", "pandas", "matplotlib", "dask")
MOST_SENTENCES, BATCH = 30_000, 64


def embeddings():
    """Up to 30,000 x 384 unit vectors, as float32, in a random order."""
    if not CACHE.exists():
        pytest.skip("run `python -m bench.sentences` first")
    return np.load(CACHE)


def docstring_sentences():
    found = set()
    for package in PACKAGES:
        for path in Path(sysconfig.get_path("purelib"), package).rglob("*.py"):
            source = "" if "tests" in path.parts else path.read_text("utf-8", "ignore")
            for text in re.findall(r'"""(.*?)"""', source, re.DOTALL):
                found.update(
                    re.findall(r"[A-Z][a-z]+ [A-Za-z ,'-]{20,90}\.", " ".join(text.split()))
                )
    return sorted(found, key=lambda sentence: (len(sentence), sentence))[:MOST_SENTENCES]


def main():
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession, SessionOptions
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    options = SessionOptions()
    options.intra_op_num_threads = 1
    model = InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"), options)
    sentences, sums = docstring_sentences(), []
    for start in range(0, len(sentences), BATCH):
        batch = tokenizer.encode_batch(sentences[start : start + BATCH])
        ids, shown = np.array([(each.ids, each.attention_mask) for each in batch]).swapaxes(0, 1)
        inputs = {"input_ids": ids, "attention_mask": shown, "token_type_ids": 0 * ids}
        sums.append((model.run(None, inputs)[0] * shown[..., None]).sum(axis=1))
    vectors = np.random.default_rng(0).permutation(np.concatenate(sums)).astype("float32")
    CACHE.parent.mkdir(parents=True, exist_ok=True)
    np.save(CACHE, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


if __name__ == "__main__":
    main()
