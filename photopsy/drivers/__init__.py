"""One file a device: bytes and vendor calls in, arrays out."""
