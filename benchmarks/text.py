"""The same three lines on embeddings of text. Needs Debian's apt-cache, and tokenizers 0.22.

The texts are packages' one-line descriptions, and the classes their sections. The encoder is
all-MiniLM-L6-v2. Four sections are known, and four unknown.
"""

import re
import subprocess

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from openset import OpenSetClassifier

KNOWN, OTHERS = ["fonts", "games", "mail", "sound"], ["database", "editors", "hamradio", "math"]
EACH, REPOSITORY = 200, "Xenova/all-MiniLM-L6-v2"
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
session = onnxruntime.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
tokenizer.no_padding()


def embedding(text):
    ids = np.array([tokenizer.encode(text).ids])
    given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    return session.run(None, given)[0][0].mean(axis=0)


def descriptions():
    """Take one package of each source, since its siblings say nearly the same."""
    sections = {}
    for entry in subprocess.check_output(["apt-cache", "dumpavail"], text=True).split("\n\n"):
        if fields := dict(re.findall(r"^(\w+): (.*)", entry, re.M)):
            source = fields.get("Source", fields["Package"]).split()[0]
            sections.setdefault(fields["Section"], {})[source] = fields["Description"]
    return {name: sorted(set(texts.values())) for name, texts in sections.items()}


rng, texts = np.random.default_rng(0), descriptions()
pairs = [(text, name) for name in KNOWN + OTHERS for text in rng.permutation(texts[name])[:EACH]]
X, y = np.array([embedding(text) for text, _ in pairs]), np.array([name for _, name in pairs])
train = np.isin(y, KNOWN) & (np.arange(len(y)) % 2 == 0)
for settings in ({}, {"normalize": True}):
    model = OpenSetClassifier(settings=settings).fit(X[train], y[train])
    found = model.evaluate(X[~train], y[~train])
    names = "auroc", "unknown_recall", "false_alarm_rate", "closed_set_accuracy"
    print(settings, train.sum(), (~train).sum(), {name: round(found[name], 3) for name in names})
