"""Pigmented lesions that stay or grow, photographed over the years."""
