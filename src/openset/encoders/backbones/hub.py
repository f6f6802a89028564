"""Fetching a backbone's weights from the Hugging Face hub, or from its local cache."""

from collections.abc import Iterator
from pathlib import Path

from openset.base.errors import OpensetError, cause_of

_FILE = "model.safetensors"
_DINOV2 = {f"facebook/dinov2-{s}": f"vit_{s}_patch14_dinov2" for s in ("small", "base", "large")}
# Repositories in the transformers layout, with timm's name for the same weights.
REPOSITORIES = {
    **{repository: f"{name}.lvd142m" for repository, name in _DINOV2.items()},
    "google/vit-base-patch16-224": "vit_base_patch16_224.orig_in21k_ft_in1k",
    "google/siglip-base-patch16-224": "vit_base_patch16_siglip_224.webli",
}
ALIASES = {
    alias: repository
    for repository, name in REPOSITORIES.items()
    for alias in (repository, repository.split("/")[1], name, _DINOV2.get(repository, name))
}
ALIASES["siglip-base"] = ALIASES["siglip-base-patch16-224"]
# The presets' weights stay those that the figures were measured with.
_REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
}


def fetch(repository: str) -> Path:
    """Give the weights file of ``OWNER/NAME`` or ``OWNER/NAME@REVISION``."""
    import huggingface_hub

    repository, _, asked = repository.partition("@")
    revision = asked or _REVISIONS.get(repository)
    path = huggingface_hub.try_to_load_from_cache(repository, _FILE, revision=revision)
    try:
        if not isinstance(path, str):
            path = huggingface_hub.hf_hub_download(repository, _FILE, revision=revision)
    except Exception as error:  # each HTTP library and proxy fails in its own way
        raise OpensetError(
            f"the backbone {repository} is not on this machine and cannot be downloaded: "
            f"{_why(error)}, or pass a .safetensors file as --backbone"
        ) from error
    return Path(path)


def _why(error: BaseException) -> str:
    """Give the cause and the remedy. The hub's client hides most causes behind one error."""
    from huggingface_hub import errors

    for each in _chain(error):
        status = getattr(getattr(each, "response", None), "status_code", None)
        if isinstance(each, errors.OfflineModeIsEnabled):
            return "HF_HUB_OFFLINE is set; unset it and go online once"
        if (isinstance(each, errors.RepositoryNotFoundError) and status != 403) or status == 404:
            gated = isinstance(each, errors.GatedRepoError)
            return "it needs a login; set HF_TOKEN" if gated else "the hub lacks it; choose another"
        if status in (401, 403, 407):
            return f"the hub or a proxy refused (HTTP {status}); check HF_TOKEN and the proxy"
        if status:
            return f"the hub is busy or failing (HTTP {status}); try again in some minutes"
        if "CERTIFICATE_VERIFY_FAILED" in str(each):
            return "the hub's certificate is not trusted; set SSL_CERT_FILE to your network's"
        if isinstance(each, OSError) and (
            each.filename or each.strerror == "No space left on device"
        ):
            return f"{cause_of(each)}; free some space or set HF_HOME elsewhere"
    return "Hugging Face cannot be reached; go online once"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
