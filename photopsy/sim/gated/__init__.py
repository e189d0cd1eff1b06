"""Excised cervical tissue before a gated, intensified camera."""
