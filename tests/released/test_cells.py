"""A stored cell is found again only under the key that the release gave it. The default renamed
model has another recipe now, so its cells are not listed."""

import pytest

from tests.released import record


@pytest.mark.parametrize("name", record.STUDIES)
def test_a_study_plans_the_cells_of_the_release(name):
    assert set(record.golden("cells")[name]) <= record.planned(name).keys()
