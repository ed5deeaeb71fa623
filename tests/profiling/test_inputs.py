"""Copying the user's module, and reading calibration data. Nothing here is exported."""

import itertools
import threading

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from etdb.notes import collect_notes
from etdb.profiling.calibration import MAX_STREAMED, in_batches, read_calibration
from etdb.profiling.eager import EagerModel


def eager(batch=2):
    return EagerModel(nn.Linear(1, 1).eval(), torch.zeros(batch, 1), {})


def test_a_data_loaders_labels_are_dropped_and_its_batches_take_the_examples_size():
    model = eager()
    loader = DataLoader(TensorDataset(torch.arange(9.0)[:, None], torch.zeros(9)), batch_size=4)
    samples = read_calibration(loader, model)
    parts = [part for each in samples for part in in_batches(each, model.example, is_fixed=True)]
    assert [part.args[0].flatten().tolist() for part in parts] == [[0, 1], [2, 3], [4, 5], [6, 7]]
    [whole] = in_batches(samples[0], model.example, is_fixed=False)
    assert len(whole.args[0]) == 4


def test_an_endless_source_that_reuses_its_buffer_is_copied_up_to_a_limit():
    buffer = torch.zeros(2, 1)
    with collect_notes() as notes:
        samples = read_calibration((buffer.fill_(n) for n in itertools.count()), eager())
    assert [int(sample.args[0][0]) for sample in samples] == list(range(MAX_STREAMED))
    assert f"only the first {MAX_STREAMED} items" in next(iter(notes))


def test_a_list_is_used_whole():
    assert len(read_calibration([torch.ones(2, 1)] * 300, eager())) == 300


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_module_that_deepcopy_refuses_is_still_copied():
    module = nn.Sequential(nn.utils.weight_norm(nn.Linear(2, 2)))
    module.lock, module.seen = threading.Lock(), []
    twin = EagerModel(module, torch.ones(2), {}).copy()
    assert torch.equal(twin(torch.ones(2)), module(torch.ones(2)))
    assert twin[0].weight_v.data_ptr() != module[0].weight_v.data_ptr()
    assert twin.seen is not module.seen


def test_an_input_keeps_channels_last_and_no_other_strides():
    image = torch.rand(1, 3, 4, 5)
    inputs = (image.to(memory_format=torch.channels_last), image.mT, torch.ones(2, 3).T)
    last, *others = EagerModel(nn.Identity(), inputs, {}).example.args
    assert last.stride() == inputs[0].stride()
    assert all(other.is_contiguous() for other in others)


class Sum(nn.Module):
    def forward(self, *terms):
        return sum(terms)


def test_items_fill_a_forward_whose_arguments_have_no_names():
    one, two = torch.ones(1), torch.full([1], 2.0)
    [sample] = read_calibration([(one, two, "label")], EagerModel(Sum(), (one, one), {}))
    assert sample.args == (one, two)


def test_a_traced_module_is_put_in_eval_mode_and_an_exported_one_has_no_mode():
    x, module = torch.ones(99), nn.Sequential(nn.Dropout())
    traced = torch.fx.symbolic_trace(module)
    with collect_notes() as notes:
        assert torch.equal(*EagerModel(traced, x, {}).outputs(), x)
    assert "training mode" in next(iter(notes)) and module[0].training
    exported = torch.export.export(module.eval(), (x,)).module()
    with collect_notes() as notes:
        assert torch.equal(*EagerModel(exported, x, {}).outputs(), x)
    assert not notes


class Encoder(nn.Module):
    def forward(self, input_ids, **ignored):
        return input_ids


def test_a_dict_gives_the_arguments_by_name_if_forward_takes_them():
    ids = torch.ones(1)
    by_name = EagerModel(Encoder(), {"input_ids": ids, "token_type_ids": ids}, {}).example
    assert by_name == ((), {"input_ids": ids, "token_type_ids": ids})
    assert EagerModel(Encoder(), {"image": ids}, {}).example == (({"image": ids},), {})
