"""Fills the generated parts of the README and the docs. `make docs` runs it; docs/architecture.md explains it."""
