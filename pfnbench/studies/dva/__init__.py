"""The decoupled-value attention study of Sharma, Singh and Pareek (arXiv 2509.20950)."""

from pfnbench.studies.dva.sections import run

__all__ = ["run"]
