"""The streaming engine, rig files, light safety and each instrument's sequence of device calls."""
