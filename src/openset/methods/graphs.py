"""What comes before a scorer, or before a trained network, when the samples are graphs."""

from collections.abc import Sequence
from contextlib import suppress

from openset.base.errors import OpensetError, UnreadableError, warn
from openset.data.graphs.matrix import Functions, GraphPreprocessing, kinds_of
from openset.data.graphs.reading import read_graph
from openset.data.images import Source
from openset.encoding.encoder import Encoder
from openset.methods.plan import Plan


def graph_encoder(sources: Sequence[Source], plan: Plan) -> Encoder:
    recipe, functions = plan.recipe, plan.settings.functions
    if not plan.method.graphs:
        raise OpensetError(f"method {recipe.method} is for images; for graphs use auto or fd")
    if recipe.backbone:
        raise OpensetError("a backbone is for images, and these are graphs; leave --backbone out")
    if recipe.size and recipe.preset != "fast":
        raise OpensetError("--size is for images, and these are graphs; leave it out")
    functions = _shared_by(sources) if functions == "auto" else functions
    return Encoder(None, GraphPreprocessing(functions=functions))


def _shared_by(sources: Sequence[Source]) -> Functions:
    """The most that every readable graph says of its functions."""
    shared: set[Functions] = {"names", "opcodes"}
    seen: set[Functions] = set()
    for number, source in enumerate(sources):
        with suppress(UnreadableError):  # reported when its turn comes to be encoded
            seen |= (own := kinds_of(read_graph(source)))
            if lost := shared & seen - own:
                name = source if isinstance(source, str) else f"graph #{number}"
                warn(f"going on without {' and '.join(sorted(lost))}: {name} has none")
            shared &= own
        if not shared:
            return "structure"
    return "opcodes" if "opcodes" in shared else "names"
