"""The default on embeddings of text.

The texts are the one-line descriptions of Debian's packages, and the classes are their sections.
all-MiniLM-L6-v2 embeds up to 200 of each section. Four sections are known, and half of their texts
are learned. Four others are unknown. It prints the figures with no settings and with normalize,
after the counts of training and test texts.

It needs tokenizers 0.22 and Debian's apt-cache, and downloads the encoder. The figures vary with
the release of Debian.
"""

import re
import subprocess
from collections import defaultdict

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

from benchmarks.helpers.command_line import command, require
from openset import OpenSetClassifier

KNOWN_SECTIONS = ["fonts", "games", "mail", "sound"]
UNKNOWN_SECTIONS = ["database", "editors", "hamradio", "math"]
TEXTS_A_SECTION = 200
REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FIGURES = ("auroc", "unknown_recall", "false_alarm_rate", "closed_set_accuracy")


def embed(texts):
    """Return one row for each text, which is the mean of its tokens' embeddings."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.no_padding()
    session = onnxruntime.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    embeddings = []
    for text in texts:
        tokens = np.array([tokenizer.encode(text).ids])
        inputs = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
        }
        embeddings.append(session.run(None, inputs)[0][0].mean(axis=0))
    return np.array(embeddings)


def read_descriptions():
    """Return each section's descriptions.

    One package is taken from each source package, since its siblings say nearly the same.
    """
    sections: dict[str, dict[str, str]] = defaultdict(dict)
    for entry in subprocess.check_output(["apt-cache", "dumpavail"], text=True).split("\n\n"):
        fields = dict(re.findall(r"^(\w+): (.*)", entry, re.MULTILINE))
        if fields:
            source = fields.get("Source", fields["Package"]).split()[0]
            sections[fields["Section"]][source] = fields["Description"]
    return {name: sorted(set(by_source.values())) for name, by_source in sections.items()}


@command(__doc__)
def main() -> None:
    require("tokenizers")
    rng = np.random.default_rng(0)
    descriptions = read_descriptions()
    pairs = [
        (text, section)
        for section in KNOWN_SECTIONS + UNKNOWN_SECTIONS
        for text in rng.permutation(descriptions[section])[:TEXTS_A_SECTION]
    ]
    embeddings = embed([text for text, _ in pairs])
    labels = np.array([section for _, section in pairs])
    is_training = np.isin(labels, KNOWN_SECTIONS) & (np.arange(len(labels)) % 2 == 0)
    for settings in ({}, {"normalize": True}):
        classifier = OpenSetClassifier(settings=settings)
        classifier.fit(embeddings[is_training], labels[is_training])
        figures = classifier.evaluate(embeddings[~is_training], labels[~is_training])
        rounded = {name: round(figures[name], 3) for name in FIGURES}
        print(settings, is_training.sum(), (~is_training).sum(), rounded)
