"""The modality of embeddings that the user has made."""

from openset.base.errors import counted
from openset.modalities.modality import Modality


class Table(Modality):
    name = "ready features"
    noun = "sample"
    ready = True

    def describe(self, network: str | None, width: int) -> str:
        return f"none; it takes {counted(width, 'ready feature')}"
