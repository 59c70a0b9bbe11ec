"""The memory guard."""

import pytest

from pymc_discpost.memory import require_memory

resource = pytest.importorskip("resource")


@pytest.mark.parametrize("limited", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_a_limit_on_the_process_counts(limited, monkeypatch):
    limits = {limited: (10**8, resource.RLIM_INFINITY)}
    unlimited = (resource.RLIM_INFINITY,) * 2
    monkeypatch.setattr(resource, "getrlimit", lambda kind: limits.get(kind, unlimited))
    monkeypatch.setattr("pymc_discpost.memory._in_use", lambda: (0, 0))
    require_memory(10**6, "A small job", "", ValueError)
    with pytest.raises(ValueError, match=r"0\.2 GB.*0\.1 GB"):
        require_memory(2.5e7, "A large job", "", ValueError)
    with pytest.raises(ValueError, match="A job that reserves"):
        require_memory(10**6, "A job that reserves", "", ValueError, reserved=2e7)
    monkeypatch.setattr("pymc_discpost.memory._in_use", lambda: (0, 95_000_000))
    with pytest.raises(ValueError, match="A small job"):
        require_memory(10**6, "A small job", "", ValueError)
