from unittest.mock import Mock

import pytest
import torch

from pcgraph import distributed

NCCL = "cpu:gloo,cuda:nccl"


@pytest.mark.parametrize(
    ("asked", "cards", "taken", "backend"),
    [
        ((), 4, [0, 1, 2], NCCL),
        (("cuda",), 3, [0, 1, 2], NCCL),
        ((), 2, [0, 1, 0], "gloo"),
        (("cpu",), 4, [], "gloo"),
        ((), 0, [], "gloo"),
    ],
)
def test_each_rank_takes_a_card_of_its_own(monkeypatch, asked, cards, taken, backend):
    cuda, dist = Mock(is_available=lambda: cards > 0, device_count=lambda: cards), Mock()
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(distributed, "dist", dist)
    for name in ("TORCHELASTIC_RUN_ID", "WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        monkeypatch.setenv(name, "3")
    for rank in range(3):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        with distributed.joined(*asked):
            dist.init_process_group.assert_called_with(backend)
    assert [call.args[0] for call in cuda.set_device.call_args_list] == taken
