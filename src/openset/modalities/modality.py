"""The base class of every kind of input, and how to add a new kind.

A *modality* is a kind of input, such as images, call graphs or tables. All other code asks the
modality what to do with a sample, and so works for a new one unchanged. A sample goes this way:

    source --load--> loaded sample --row--> row --encoder--> embedding --rescaled--> scorer

A *source* is a path, as a string, or an object in memory. A *row* is an array of one fixed shape.
Pictures go through a pretrained network. Any other row is flattened and is itself the embedding,
unless a method trains a network on it.

To add a kind of input:

1. Subclass ``Modality``. Give it a ``name`` and a ``noun``, and write ``load``. If that does not
   return an array of fixed shape, write ``row`` too.
2. Say how its samples are recognised: by ``suffixes`` for files, and by ``owns`` in memory.
3. If the reading depends on settings or on the training samples, declare a field for each choice,
   and make the choices in ``fit``. The model file stores the fields.
4. List the class in ``MODALITIES``, in ``registry.py``.

All else is optional. ``picture_of_row`` shows samples in reports, ``describe`` and ``notes`` word
``openset info``, and ``views`` with ``side`` let the method ``fd`` train on the rows.
``tests/test_extending.py`` takes a small modality through the commands.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from PIL import Image

from openset.base.arrays import Array, Floats, Ints, Mask
from openset.base.errors import OpensetError
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Record, Settings
from openset.modalities.views import ViewSet
from openset.samples.table import Samples, Source


class Comparer(Protocol):
    """A way to tell whether two samples are near-copies, by comparing their thumbnails."""

    def best_match(self, rows: Ints, candidates: Ints) -> tuple[Ints, Floats]:
        """Find, for each of some thumbnails, the candidate that matches it best.

        Parameters
        ----------
        rows : ndarray of int, of shape (n_rows,)
            The thumbnails to match, by their indices in the list that the comparer was made from.
        candidates : ndarray of int, of shape (n_rows, n_candidates)
            For each row, the indices of the thumbnails to compare it with.

        Returns
        -------
        chosen : ndarray of int, of shape (n_rows,)
            The index of each row's best candidate, in the same list.
        mismatch : ndarray of shape (n_rows,)
            How far each pair is from being copies: 0 for a copy, and about 1 if they are unrelated.
        """


class Port(NamedTuple):
    """The input of an exported ONNX model.

    Attributes
    ----------
    name : str
        The input's name, by which a caller of the export passes the samples.
    kind : type
        Its NumPy type.
    shape : sequence of int or str
        The shape of one sample, without the batch. A string names a length that may vary.
    """

    name: str
    kind: type
    shape: Sequence[int | str]


class Modality(Record):
    """A kind of input: how its samples are recognised, read and drawn.

    The class recognises its samples. An instance, which ``fit`` makes, reads every sample as the
    training samples were read. Its fields are that fitted preprocessing. They must be values that
    JSON can hold, and they and ``name`` are part of the model file's format. Samples are read on
    several threads at once.

    Attributes
    ----------
    name : str
        The kind's name in the plural, such as "images". It is the key in ``MODALITIES`` and the
        value of the setting ``inputs``, and it appears in messages.
    noun : str
        The word for one sample in a message, such as "image". Adding "s" must give its plural.
    settings : type
        The subclass of ``Settings`` that declares what ``--set`` can change about the reading.
    suffixes : frozenset of str
        The suffixes of files that are surely of this kind, in lower case and with the dot.
    shared_suffixes : frozenset of str
        Suffixes that its files may have, but that labels and notes have too, such as ".csv".
        Such files count as samples only where they seem to describe no other files.
    ready : bool, default=False
        Whether the samples are rows of numbers already, which need no file reading or encoding.
        Only tables are.
    pixels : bool, default=False
        Whether rows are RGB pictures, so that pretrained networks and videos can be used.
    dense : bool, default=True
        Whether embeddings of unit length are spread out as a network's are. It is False for
        sparse counts. The default scorer is chosen by this.
    repeats : bool, default=False
        Whether independent samples can have equal rows. If so, a row that is far commoner than
        the others keeps its weight, and is not merged as a set of copies.
    views : {"rotation", "shift", "random"} or None, default=None
        If rows are squares, the default way in which the method ``fd`` transforms them. With
        None, that method does not apply. See ``views.py``.

    Examples
    --------
    A modality that describes a text file by how often it holds each vowel:

    >>> from openset.base.errors import UnreadableError
    >>> from openset.samples.files import open_file
    >>> class Poems(Modality):
    ...     name = "poems"
    ...     noun = "poem"
    ...     suffixes = frozenset({".poem"})
    ...
    ...     def load(self, source):
    ...         with open_file(source) as file:  # this also opens archives' members and URLs
    ...             text = file.read()
    ...         if not text:
    ...             raise UnreadableError("empty file; copy it again")
    ...         return np.array([text.count(vowel) for vowel in b"aeiou"], np.float32)
    >>> _ = Path("tyger.poem").write_text("burning bright")
    >>> poems = Poems.fit(["tyger.poem"], Poems.settings(), size=None)
    >>> poems.row(poems.load("tyger.poem")).tolist()
    [0.0, 0.0, 2.0, 0.0, 1.0]
    """

    name: ClassVar[str]
    noun: ClassVar[str]
    settings: ClassVar[type[Settings]] = Settings
    suffixes: ClassVar[frozenset[str]] = frozenset()
    shared_suffixes: ClassVar[frozenset[str]] = frozenset()
    ready: ClassVar[bool] = False
    pixels: ClassVar[bool] = False
    dense: ClassVar[bool] = True
    repeats: ClassVar[bool] = False
    views: ClassVar[ViewSet | None] = None

    @classmethod
    def owns(cls, source: Source) -> bool:
        """Tell whether a sample in memory is surely of this kind. Paths go by ``suffixes``.

        Parameters
        ----------
        source : object
            A sample that is not a plain path, such as an array or a NetworkX graph.

        Returns
        -------
        bool
            True only if no other modality could mean the same object. By default False.
        """
        return False

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """Tell by its content whether a file is of this kind, when its suffix does not say.

        Parameters
        ----------
        path : Path
            A file in a folder of samples. It may be unreadable, or not on the local disk.

        Returns
        -------
        bool
            Whether to take the file as a sample. By default False.
        """
        return False

    @classmethod
    def suits(cls, sources: Sequence[Source]) -> bool:
        """Tell whether samples that no modality is sure of are, taken together, of this kind.

        Parameters
        ----------
        sources : sequence
            All the samples, such as files with shared suffixes, or 2-D arrays.

        Returns
        -------
        bool
            By default False. If no modality says True, the samples are taken for images.
        """
        return False

    @classmethod
    def fit(cls, sources: Sequence[Source], settings: Any, size: int | None) -> Self:
        """Choose how samples are to be read, before any of them is encoded.

        Parameters
        ----------
        sources : sequence
            The training samples. Some may be unreadable, which is reported when they are encoded.
        settings : Settings
            An instance of this class's ``settings``.
        size : int or None
            The side, in pixels, that the network or the user asks for. None leaves it open.

        Returns
        -------
        Modality
            An instance whose fields hold the choices. By default it has no fields.
        """
        return cls()

    def fitted_to(self, samples: Samples, settings: Any, *, normalized: bool) -> Self:
        """Choose how ``rescaled`` is to treat embeddings, once the training samples have them.

        Parameters
        ----------
        samples : Samples
            The training samples of the known classes, with their labels and embeddings.
        settings : Settings
            An instance of this class's ``settings``.
        normalized : bool
            Whether embeddings will be brought to unit length after the rescaling.

        Returns
        -------
        Modality
            An instance that holds the choices. By default it is this one, unchanged.
        """
        return self

    def rescaled(self, embeddings: Floats) -> Floats:
        """Turn embeddings into the coordinates in which distances are measured.

        Parameters
        ----------
        embeddings : ndarray of shape (n_samples, n_features)
            The embeddings as the encoder gave them.

        Returns
        -------
        ndarray of shape (n_samples, n_coordinates)
            By default the same embeddings. A table scales its numbers, and turns each category into
            a coordinate of its own.
        """
        return embeddings

    def flag_sets(self) -> Ints | None:
        """Say which ``rescaled`` coordinates stand for the categories of one column.

        A flag is the one-hot coordinate of one category. A scorer that weighs the columns anew
        needs to know which flags belong together.

        Returns
        -------
        ndarray of int, of shape (n_coordinates,), or None
            For each flag the index of its column, and -1 for a number. The default, None, means
            that the coordinates are an embedding's, and are not to be weighed.
        """
        return None

    @property
    def gives_reasons(self) -> bool:
        """Whether ``reasons`` is implemented, so that a verdict can say why a sample is unknown."""
        return False

    def reasons(self, rows: Floats, similar: Floats, differences: Floats) -> list[str]:
        """Say in words how each sample differs from the training samples most like it.

        Parameters
        ----------
        rows : ndarray of shape (n_samples, n_features)
            The new samples' embeddings, before ``rescaled``.
        similar : ndarray of shape (n_samples, n_neighbours, n_features)
            The embeddings of each sample's nearest training samples, the nearest first.
        differences : ndarray of shape (n_samples, n_coordinates)
            Each sample minus the mean of those neighbours, in the ``rescaled`` coordinates as the
            scorer weighs them.

        Returns
        -------
        list of str
            A clause for each sample, such as "heat is 91 (similar rows: 40)".

        Raises
        ------
        NotImplementedError
            By default. It is called only if ``gives_reasons`` is True.
        """
        raise NotImplementedError

    def comparer(self, thumbnails: Sequence[bytes]) -> Comparer | None:
        """Make a way to find near-copies that is better than comparing their embeddings.

        Parameters
        ----------
        thumbnails : sequence of bytes
            What ``thumbnail`` gave for each of the samples that are to be compared.

        Returns
        -------
        Comparer or None
            By default None, so that the embeddings alone decide.
        """
        return None

    def load(self, source: Source) -> Any:
        """Read one sample.

        Parameters
        ----------
        source : str or object
            A path or a sample in memory. Open a path with ``samples.files.open_file``, since it may
            lie in an archive or a remote store.

        Returns
        -------
        object
            The sample in any form that ``row``, ``size_of`` and ``thumbnail`` take. By default it
            is the source itself.

        Raises
        ------
        UnreadableError
            If this sample cannot be read. The message gives the cause and the remedy, and the other
            samples go on. Any other exception stops the whole run.
        """
        return source

    def row(self, loaded: Any) -> Array:
        """Turn a loaded sample into the array that is encoded, or else is scored as it is.

        Parameters
        ----------
        loaded : object
            What ``load`` returned.

        Returns
        -------
        ndarray
            An array of the same shape and type for every sample. If no network encodes it, it
            should hold finite floats. By default it is ``loaded``, as an array.
        """
        return np.asarray(loaded)

    def size_of(self, loaded: Any) -> tuple[int, ...]:
        """Give a picture's own size, even if it was decoded at a smaller one.

        Parameters
        ----------
        loaded : object
            What ``load`` returned.

        Returns
        -------
        tuple of int
            The width and the height in pixels. By default it is empty, which means no picture.
        """
        return ()

    def ignored(self) -> Mask | None:
        """Mark the part of a row that is left out of every sample, as with ``--ignore``.

        Returns
        -------
        ndarray of bool, of shape (height, width), or None
            True at each pixel of a row that is left out. By default None, for no such part.
        """
        return None

    def digest(self, source: Source) -> bytes:
        """Compute a fingerprint of a sample's content, without decoding the sample.

        It finds exact copies, and lets the cache answer for a sample without reading it.

        Parameters
        ----------
        source : str or object
            A path or a sample in memory.

        Returns
        -------
        bytes
            A digest that does not depend on the file's name. By default it is empty, and the
            sample's row is then digested instead.
        """
        return b""

    def reads_whole(self, source: Source) -> bool:
        """Tell whether ``load`` looks at everything that a sample holds.

        If it does not, two samples that look the same may still differ, so an audit must not treat
        one as a spare copy of the other.

        Parameters
        ----------
        source : str or object
            A path or a sample in memory.

        Returns
        -------
        bool
            False for a file with unread parts, such as further bands. By default True.
        """
        return True

    def thumbnail(self, loaded: Any) -> bytes:
        """Make the small picture that a model keeps of a training sample.

        Parameters
        ----------
        loaded : object
            What ``load`` returned.

        Returns
        -------
        bytes
            A JPEG. By default it is empty, and the model keeps no pictures.
        """
        return b""

    def picture(self, source: Source, side: int | None = None) -> Image.Image | None:
        """Draw a sample for a person to look at, as in a report.

        Parameters
        ----------
        source : str or object
            A path or a sample in memory.
        side : int, optional
            A large picture may be drawn smaller, but with no fewer pixels a side than this. By
            default it has its full size.

        Returns
        -------
        PIL.Image.Image or None
            An RGB picture, or None if there is none. By default it is ``picture_of_row``'s.

        Raises
        ------
        UnreadableError
            If the sample cannot be read.
        """
        return self.picture_of_row(self.row(self.load(source)))

    def picture_of_row(self, row: Array) -> Image.Image | None:
        """Draw a sample from its row alone, so that a model's examples need no thumbnails.

        Parameters
        ----------
        row : ndarray
            What ``row`` returned, which may have been flattened.

        Returns
        -------
        PIL.Image.Image or None
            An RGB picture. By default None, which means that such samples are not drawn.
        """
        return None

    @property
    def side(self) -> int:
        """The number of cells along each side of a square row, or 0 if rows are not squares."""
        return 0

    @property
    def tiling(self) -> tuple[int, int]:
        """How many tiles one sample has across and down. Each tile is encoded by itself."""
        return 1, 1

    @classmethod
    def in_words(cls) -> str:
        """Name this kind of input for a message.

        Returns
        -------
        str
            A plural such as "images". By default it is ``name``, which model files store.
        """
        return cls.name

    def describe(self, network: str | None, width: int) -> str:
        """Say in plain words how samples are encoded, for ``openset fit`` and ``openset info``.

        Parameters
        ----------
        network : str or None
            The words for the network, such as "dinov2-small", or None if there is no network.
        width : int
            The length of an embedding.

        Returns
        -------
        str
            A phrase in lower case, such as "a table of 3 columns".
        """
        return f"{network} on {self.name}" if network else f"{self.name} as rows of {width:,}"

    def notes(self) -> list[str]:
        """Say anything else that a user should know about how samples are read.

        Returns
        -------
        list of str
            Whole sentences, which ``openset fit`` and ``openset info`` print. By default none.
        """
        return []

    def port(self, width: int) -> Port:
        """Describe the input of an exported model. An export also needs ``to_onnx``.

        Parameters
        ----------
        width : int
            The length of an embedding.

        Returns
        -------
        Port
            The input's name and type, and the shape of one sample.

        Raises
        ------
        OpensetError
            By default, since such a model cannot be exported.
        """
        raise OpensetError(
            "only models of images and tables can be exported, "
            f"and this one is for {self.in_words()}; use 'openset serve' or the Python interface"
        )

    def to_onnx(self, g: GraphBuilder, sample: str, /) -> str:
        """Write the work of ``row``, and of any ``rescaled``, as ONNX operators for one sample.

        Parameters
        ----------
        g : GraphBuilder
            The graph that is being written.
        sample : str
            The name of the tensor that holds one sample, in the form that ``port`` describes.

        Returns
        -------
        str
            The name of the tensor that holds its row.

        Raises
        ------
        NotImplementedError
            By default. It is called only for a modality that has a ``port``.
        """
        raise NotImplementedError

    def novelty_in_onnx(self, g: GraphBuilder, sample: str, novelty: str) -> str:
        """Make an export call a sample unknown if ``load`` would refuse it.

        An ONNX graph cannot raise an error for one sample, so this is the safe answer.

        Parameters
        ----------
        g : GraphBuilder
            The graph that is being written.
        sample : str
            The name of the tensor that holds one sample, in the form that ``port`` describes.
        novelty : str
            The name of the float64 tensor that holds that sample's novelty score.

        Returns
        -------
        str
            The name of the score to use, which is huge for a refused sample. By default it is
            ``novelty``.
        """
        return novelty
