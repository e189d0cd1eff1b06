import numpy as np
import pytest

from photopsy.app import colours
from photopsy.data.views import ImageView


def test_a_sliver_is_stretched_only_where_its_scale_is_unknown():
    assert colours.aspect(ImageView("", np.ones((3, 100)))) * 3 == pytest.approx(25)
    assert colours.aspect(ImageView("", np.ones((3, 100)), pixel_um=(5, 5))) == 1
    assert colours.aspect(ImageView("", np.ones((45, 100)))) == 1


@pytest.mark.parametrize(("side", "thickness"), [(100, 1), (1300, 4)])
def test_an_outline_is_thicker_in_a_larger_picture(side, thickness):
    below = np.repeat(np.arange(50)[:, None] >= 20, side, axis=1)
    pixels = colours.pixels(ImageView("", np.zeros(below.shape), colours="gray", outline=below))
    assert np.flatnonzero(pixels[:, 9, 0]).tolist() == list(range(20, 20 + thickness))
