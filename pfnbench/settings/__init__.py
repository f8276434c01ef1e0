"""Typed settings: their base classes, how YAML files and overrides fill them, and how they build a part."""
