"""Emulators that sit behind the transport, one file a device."""
