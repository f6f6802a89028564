"""Fetching a backbone's weights from the Hugging Face hub, or from its local cache."""

from collections.abc import Iterator
from pathlib import Path

from openset.base.errors import OpensetError, cause_of

_FILE = "model.safetensors"
# DINOv2's repositories, with timm's name for each architecture.
_DINOV2 = {
    f"facebook/dinov2-{variant}": f"vit_{variant}_patch14_dinov2"
    for variant in ("small", "base", "large")
}
# Repositories in the transformers layout, with timm's name for the same weights.
REPOSITORIES = {
    **{repository: f"{name}.lvd142m" for repository, name in _DINOV2.items()},
    "google/vit-base-patch16-224": "vit_base_patch16_224.orig_in21k_ft_in1k",
    "google/siglip-base-patch16-224": "vit_base_patch16_siglip_224.webli",
}
# Every name by which a user may ask for one of those repositories.
ALIASES = {
    alias: repository
    for repository, name in REPOSITORIES.items()
    for alias in (repository, repository.split("/")[1], name, _DINOV2.get(repository, name))
}
ALIASES["siglip-base"] = ALIASES["siglip-base-patch16-224"]
# The presets' backbones are pinned to the revisions that the published figures were measured with.
_REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
}


def fetch(repository: str) -> Path:
    """Find a repository's weights in the hub's local cache, and download them if they are absent.

    Parameters
    ----------
    repository : str
        ``OWNER/NAME`` or ``OWNER/NAME@REVISION``. With no revision, a preset's backbone takes its
        pinned revision, and any other the repository's main branch.

    Returns
    -------
    Path
        The repository's ``model.safetensors`` on this machine.

    Raises
    ------
    OpensetError
        If the file is not on this machine and cannot be downloaded.
    """
    import huggingface_hub

    repository, _, requested_revision = repository.partition("@")
    revision = requested_revision or _REVISIONS.get(repository)
    path = huggingface_hub.try_to_load_from_cache(repository, _FILE, revision=revision)
    try:
        # The cache gives None or a marker, in place of a path, for a file that it lacks.
        if not isinstance(path, str):
            path = huggingface_hub.hf_hub_download(repository, _FILE, revision=revision)
    except Exception as error:  # each HTTP library and proxy fails in its own way
        raise OpensetError(
            f"the backbone {repository} is not on this machine and cannot be downloaded: "
            f"{_cause_and_remedy(error)}, or pass a .safetensors file as --backbone"
        ) from error
    return Path(path)


def _cause_and_remedy(error: BaseException) -> str:
    """Say why a download failed, and what to do. The hub's client wraps most causes."""
    from huggingface_hub import errors

    for cause in _error_chain(error):
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(cause, errors.OfflineModeIsEnabled):
            return "HF_HUB_OFFLINE is set; unset it and go online once"
        if (isinstance(cause, errors.RepositoryNotFoundError) and status != 403) or status == 404:
            if isinstance(cause, errors.GatedRepoError):
                return "it needs a login; set HF_TOKEN"
            return "Hugging Face does not have it; choose another backbone"
        if status in (401, 403, 407):
            return f"Hugging Face or a proxy refused (HTTP {status}); check HF_TOKEN and the proxy"
        if status:
            return f"Hugging Face is busy or failing (HTTP {status}); try again in some minutes"
        if "CERTIFICATE_VERIFY_FAILED" in str(cause):
            return (
                "Hugging Face's certificate is not trusted; set SSL_CERT_FILE to the file of your "
                "network's certificate"
            )
        if isinstance(cause, OSError) and (
            cause.filename or cause.strerror == "No space left on device"
        ):
            return f"{cause_of(cause)}; free some space or set HF_HOME elsewhere"
    return "Hugging Face cannot be reached; go online once"


def _error_chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error, then the error that caused it, and so on."""
    while error:
        yield error
        error = error.__cause__ or error.__context__
