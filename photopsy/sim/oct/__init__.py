"""A spectral-domain interferometer, and the mouse ears that it images week by week."""
