import numpy as np
import pytest
from scipy.stats import exponnorm, norm


class Made:
    """A disc in a square of skin, two exponentials in each band, in closed form."""

    times_ns = np.arange(149) * 0.4
    sigma_ns = np.array([0.55, 0.6, 0.7])
    # By region (skin, lesion), band and component.
    tau_ns = np.array([[[1.2, 5.5], [0.8, 4.0], [0.6, 3.5]], [[1.0, 5.0], [0.5, 3.0], [0.7, 2.9]]])
    amplitude = np.array([[[0.2, 0.3], [0.6, 0.3], [0.5, 0.2]], [[0.1, 0.08], [0.4, 0.1], [0.4, 0.15]]])
    lesion = np.hypot(*(np.indices((40, 44)) - 20)) < 13

    def irf(self, skew_ns=(0, 0, 0)):
        return norm.pdf(self.times_ns, 6 + np.array(skew_ns)[:, None], self.sigma_ns[:, None])

    def decays(self, lesion=None, *, noise=0.003, skew_ns=(0, 0, 0), stretch=1.0):
        lesion = self.lesion if lesion is None else lesion
        tau, sigma = stretch * self.tau_ns[..., None], self.sigma_ns[:, None, None]
        shapes = exponnorm.pdf(self.times_ns, tau / sigma, 6 + np.array(skew_ns)[:, None, None], sigma) * tau
        rng = np.random.default_rng(0)
        amplitude = self.amplitude[lesion.astype(int)] * rng.normal(
            1, 30 * min(noise, 0.003), (*lesion.shape, 3, 2)
        )
        clean = np.einsum("yxbc,yxbct->yxbt", amplitude, shapes[lesion.astype(int)])
        return (clean + rng.normal(0, noise, clean.shape)).astype("f4")


@pytest.fixture(scope="session")
def made():
    return Made()
