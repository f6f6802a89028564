"""The printing of results, as the rows of a Markdown table."""


def print_row(*cells):
    """Print one row. A number gets three decimals and no leading zero, as in .975."""
    texts = [cell if isinstance(cell, str) else f"{cell:.3f}".removeprefix("0") for cell in cells]
    print("|", " | ".join(texts), "|", flush=True)


def format_auroc_and_catch(auroc, caught):
    """Write an AUROC and a share of unknowns caught as one cell, as in .975 / 87%."""
    return f"{auroc:.3f} / {caught:.0%}".lstrip("0")
