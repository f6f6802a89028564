"""A place is a path or an address that the user gave. These functions tell what it holds.

They are shared by the searches for samples with classes and for samples to judge.
"""

from pathlib import Path

from openset.base.errors import OpensetError, listed
from openset.samples import archives
from openset.samples.files import is_file, is_folder, is_remote, suffix_of
from openset.samples.image_parquet import image_files
from openset.samples.other_media import embedding_advice, medium_of_folder
from openset.samples.packed import Part, packed_files, read_packed
from openset.samples.scanning import Selector, scan
from openset.samples.table import Samples
from openset.samples.tabular import reader


def parquet_pictures(place: str, selector: Selector, part: Part) -> list[Path]:
    """Find the Parquet files of pictures at a place, unless it also holds other samples.

    Parameters
    ----------
    place : str
        A file or a folder, as the user gave it.
    selector : Selector
        Decides which other files in a folder are samples.
    part : {"train", "test"}
        Which part to take of a data set that comes split.

    Returns
    -------
    list of Path
        The files. It is empty if the place is to be read in another way.
    """
    if Path(place).is_dir():
        has_parquet = any(Path(place).glob("*.parquet")) or any(Path(place).glob("*/*.parquet"))
        if not has_parquet or scan(place, selector).paths:
            return []
    return image_files(Path(place), part)


def is_folder_or_remote(place: str) -> bool:
    """Tell whether a place is to be searched for samples, as a folder is.

    Parameters
    ----------
    place : str
        A path or an address, as the user gave it.

    Returns
    -------
    bool
        True for a folder or an archive, and for any remote location, which is not looked at.
    """
    return is_remote(place) or is_folder(place)


def may_be_list(place: str) -> bool:
    """Tell whether a place is a file with a table's suffix, and so may be a list of files.

    Parameters
    ----------
    place : str
        A path or an address, as the user gave it. The content is not looked at.

    Returns
    -------
    bool
        True if it has such a suffix, and is either remote or a file that exists.
    """
    return suffix_of(place) in reader.SUFFIXES and (is_remote(place) or is_file(place))


def packed_samples(place: str, part: Part, others: list[str]) -> Samples | None:
    """Read the images of a packed file, or of the packed files in a folder with no other samples.

    Parameters
    ----------
    place : str
        A file or a folder, as the user gave it.
    part : {"train", "test"}
        Which part to take of a data set that comes split.
    others : list of str
        The ordinary samples that were found there. A folder that has any is not read here.

    Returns
    -------
    Samples or None
        The images with their labels, or None if there is no packed file to read.

    Raises
    ------
    OpensetError
        If a packed file cannot be read.
    """
    files = [] if others and is_folder_or_remote(place) else packed_files(Path(place), part)
    if not files:
        return None
    images = read_packed(files, part)
    return Samples.of(images.sources, images.labels)


def nothing_found_error(where: str, skipped: list[str], selector: Selector) -> OpensetError:
    """Word the error for a place that holds no sample.

    Parameters
    ----------
    where : str
        The place or places that were searched, as the message should name them.
    skipped : list of str
        The files that were found there and are not samples. The message names a few.
    selector : Selector
        It gives the words for the kind of sample that was wanted.

    Returns
    -------
    OpensetError
        The error, for the caller to raise.
    """
    others = f" (only {listed(Path(path).name for path in skipped)})" if skipped else ""
    if medium := medium_of_folder(skipped):
        return OpensetError(f"no {selector.wanted} in {where}{others}; {embedding_advice(medium)}")
    remedy = "unpack it, or give" if archives.is_archive_name(where) else "give"
    return OpensetError(
        f"no {selector.wanted} in {where}{others}; {remedy} a folder that holds some"
    )
