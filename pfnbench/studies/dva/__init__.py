"""The decoupled-value attention study of Sharma, Singh and Pareek (arXiv 2509.20950)."""

from pfnbench.studies.dva.parts import plan, sections

__all__ = ["plan", "sections"]
