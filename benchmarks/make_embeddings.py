"""Writes embeddings.npy to the data folder: 202,000 titles and names, by all-MiniLM-L6-v2.

It needs onnxruntime, tokenizers below 1 and huggingface_hub, and takes about a minute of one core.
"""

from __future__ import annotations

import csv

import numpy as np
import onnxruntime
from harness import data_lines, data_path
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
COUNT, WIDTH, TOKENS_A_BATCH = 202_000, 384, 512


def texts() -> list[str]:
    found = [row["title"] for row in csv.DictReader(data_lines("match_titles.csv.gz"))]
    found += data_lines("names_organisations.txt.gz")
    found += [line.split("\t")[1] for line in data_lines("cities.tsv.gz")[1:]]
    distinct = list({text.lower(): text for text in found}.values())
    return [
        distinct[place] for place in np.random.default_rng(0).permutation(len(distinct))[:COUNT]
    ]


def embed(texts: list[str]) -> np.ndarray:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"))
    tokens = [tokenizer.encode(text).ids for text in texts]
    lengths, rows = np.array(list(map(len, tokens))), np.empty((len(texts), WIDTH), np.float32)
    for length in np.unique(lengths):  # Texts of one length need no padding.
        alike = np.flatnonzero(lengths == length)
        for batch in np.array_split(alike, -(-len(alike) * length // TOKENS_A_BATCH)):
            ids = np.array([tokens[place] for place in batch])
            given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            rows[batch] = model.run(None, given)[0].mean(axis=1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


if __name__ == "__main__":
    np.save(data_path("") / "embeddings.npy", embed(texts()))
