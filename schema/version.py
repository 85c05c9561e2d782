"""The release that is running."""

from importlib import metadata


def version() -> str:
    try:
        return metadata.version("biotrial")
    except metadata.PackageNotFoundError:
        return "(not installed)"
