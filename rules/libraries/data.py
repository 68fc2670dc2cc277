"""`torch.utils.data`. A batch is like one of its samples."""

import torch

from tapecheck import holds_graph, is_seen, number, overrides, repeat, unknown

_POSITIONAL_SETTINGS = (
    *("shuffle", "sampler", "batch_sampler", "num_workers", "collate_fn", "pin_memory"),
    "drop_last",
)


class Dataset: ...


class IterableDataset(Dataset): ...


class TensorDataset(Dataset):
    def __init__(self, *tensors):
        self.tensors = tensors

    def __len__(self):
        return len(self.tensors[0])

    def __getitem__(self, index):
        return tuple([tensor[index] for tensor in self.tensors])


def _collated(sample):
    if not is_seen(sample):
        return unknown()
    if isinstance(sample, torch.Tensor):
        return torch.stack([sample, *unknown()])
    if type(sample) is int:
        return torch.zeros(number(), dtype=torch.int64)
    if type(sample) is dict:
        return {key: _collated(value) for key, value in sample.items()}
    is_sequence = type(sample) is tuple or type(sample) is list
    return [_collated(part) for part in sample] if is_sequence else unknown()


def _is_none(value):
    return is_seen(value) and value is None


class DataLoader:
    _tapecheck_convert = None  # what a framework does to each batch
    _tapecheck_begin = None  # and when an epoch begins

    def __init__(self, dataset, batch_size=1, *args, collate_fn=None, drop_last=False, **settings):
        self.dataset = dataset
        self.batch_size = batch_size
        given = dict(zip(_POSITIONAL_SETTINGS, args, strict=False))
        collate_fn, drop_last = (
            given.get("collate_fn", collate_fn),
            given.get("drop_last", drop_last),
        )
        is_sampled = len(args) > 1 or "sampler" in settings or "batch_sampler" in settings
        self._is_batched = not _is_none(batch_size)
        is_indexed = (
            is_seen(dataset)
            and collate_fn is None
            and (self._is_batched or not is_sampled)  # or else an index may be a list
            and not overrides(dataset, "__getitems__")
            and not (overrides(dataset, "__iter__") and not overrides(dataset, "__getitem__"))
        )
        self._is_visible = (
            is_indexed
            and isinstance(dataset, (TensorDataset, torch.Tensor))
            and not overrides(dataset, "__getitem__")
        )
        # Other datasets are left unread, unless they are lists or their samples may carry a graph.
        is_listed = is_indexed and type(dataset) is list and is_seen(len(dataset)) and len(dataset)
        self._has_graphs = is_indexed and holds_graph(dataset)
        self._is_sampled = is_listed or self._has_graphs
        self._length = number()
        self._size = number()
        is_sized = is_seen(dataset) and not is_sampled and is_seen(len(dataset)) and len(dataset)
        if is_sized and not self._is_batched:
            self._length = len(dataset)
        elif is_sized and is_seen(batch_size) and batch_size:
            self._length = (len(dataset) + (0 if drop_last else batch_size - 1)) // batch_size
            self._size = min(batch_size, len(dataset))
        batches = given.get("batch_sampler", settings.get("batch_sampler"))
        if is_seen(batches) and type(batches) is list:
            self._length = len(batches)

    def __getattr__(self, name):
        return unknown()

    def __len__(self):
        return self._length

    def __iter__(self):
        convert = self._tapecheck_convert
        drawn = []
        if self._tapecheck_begin is not None:
            self._tapecheck_begin(self)

        def draw():
            batch = self._batch(len(drawn))
            if self._has_graphs:  # each sample may have its own
                drawn.append(None)
            return batch if convert is None else convert(batch)

        return repeat(draw, self._length)

    def _batch(self, index):
        if not self._is_batched:
            sample = self.dataset[0] if self._is_visible else unknown()
            return list(sample) if is_seen(sample) and type(sample) is tuple else sample
        if not self._is_visible:
            return _collated(self.dataset[index]) if self._is_sampled else unknown()
        if isinstance(self.dataset, TensorDataset):
            return [tensor[: self._size].clone() for tensor in self.dataset.tensors]
        return self.dataset[: self._size].clone()
