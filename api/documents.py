"""The blocks that documents are made of, for an interface that renders them."""

from biotrial.analysis.report import document as blocks

__all__ = ["blocks"]
