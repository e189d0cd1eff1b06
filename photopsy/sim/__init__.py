"""Tissue phantoms, instrument physics, device emulators and faults."""
